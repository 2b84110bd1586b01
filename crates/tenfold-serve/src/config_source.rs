//! Reads the config of the models, and follows its changes.

use std::sync::Arc;

use crate::api::Service;
use crate::error::{Result, contained};
use crate::sources::{self, Source};
use crate::{config, proto};

struct ConfigSource {
    source: Box<dyn Source>,
    name: String,
    /// The text that is in force.
    applied: Option<Vec<u8>>,
}

/// Applies the config, which must be good now. Later faults leave the last good one in force.
pub fn follow(service: &Arc<Service>) -> Result<()> {
    let flags = &service.context.flags;
    let (place, interval) = (&flags.model_config_file, flags.model_config_file_poll_wait_seconds);
    let source = service.context.access.open(place)?;
    let mut config = ConfigSource { source, name: sources::printable(place), applied: None };
    config.poll(service)?;
    if interval.is_zero() {
        return Ok(());
    }
    let service = Arc::downgrade(service);
    crate::spawn("config", move || {
        std::thread::sleep(interval);
        while let Some(service) = service.upgrade() {
            service.models.set_config_trouble(contained(|| config.poll(&service)).err());
            drop(service);
            std::thread::sleep(interval);
        }
    })
}

impl ConfigSource {
    fn poll(&mut self, service: &Service) -> Result<()> {
        let text = sources::read(&*self.source)?;
        if self.applied.as_ref() != Some(&text) {
            let plans = config::plans(proto::from_text(&self.name, &text)?);
            let plans = plans.map_err(|error| error.during(&self.name))?;
            tracing::info!(config = self.name, models = plans.len(), "read the config");
            service.models.apply(plans)?;
            self.applied = Some(text);
        }
        Ok(())
    }
}
