//! Runs the `tenfold` program as a user does.

mod check;
mod clusters;
mod completions;
mod data_sets;
mod grad;
mod graphs;
mod input_files;
mod lite;
mod lite_conversion;
mod mutations;
mod opt;
mod pass_files;
mod preserved_values;
mod program;
mod public_suite;
mod quantization;
mod reports;
mod run;
mod speed_tools;
mod stablehlo_export;
mod stablehlo_files;
mod stablehlo_programs;
mod supported_ops;
mod text;
mod train;
