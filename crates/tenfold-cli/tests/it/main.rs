//! Runs the `tenfold` program as a user does.

mod input_files;
mod program;
mod reports;
mod run;
