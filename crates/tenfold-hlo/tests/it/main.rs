mod foreign;
mod random_programs;
mod syntax;
