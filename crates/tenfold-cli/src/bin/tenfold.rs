//! The `tenfold` command.

fn main() -> std::process::ExitCode {
    tenfold_cli::main(std::env::args_os()).into()
}
