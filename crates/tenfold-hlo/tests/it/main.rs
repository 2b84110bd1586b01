mod errors;
mod expressions;
mod foreign;
mod programs;
mod random_programs;
mod simplifier;
mod syntax;
