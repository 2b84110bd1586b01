//! `tenfold serve`.

use tenfold_serve::{Flags, Server};

use crate::failure::{Failure, Result};

pub fn run(flags: Flags) -> Result<()> {
    flags.check().map_err(Failure::Usage)?;
    flags.start_logging();
    let server = Server::start(flags).map_err(|error| Failure::new(error.to_string()))?;
    server.serve_until_signal().map_err(|error| Failure::new(error.to_string()))
}
