mod errors;
mod expressions;
mod foreign;
mod mistakes;
mod programs;
mod random_programs;
mod simplifier;
mod syntax;
