//! A connection to a plugin's devices.

use std::sync::{Arc, Mutex, Weak};

use tenfold_ir::{Result, ensure};

use super::Plugin;
use super::abi::{self, Handle, Header, Span};
use crate::lock;

/// Each of the CPU plugin's devices has threads of its own.
const MOST_HOST_DEVICES: usize = 256;

pub struct Client {
    plugin: &'static Plugin,
    pub(super) handle: Handle,
    devices: usize,
    is_host: bool,
    identity: String,
    /// Held while several devices run a program. Two at once could each wait for the other's.
    pub(super) turn: Mutex<()>,
}

impl Client {
    /// A client with at least `count` devices. Models share one, since it may reserve most of a
    /// device's memory.
    pub fn with_devices(plugin: &'static Plugin, count: usize) -> Result<Arc<Client>> {
        static OPEN: Mutex<Vec<Weak<Client>>> = Mutex::new(Vec::new());
        let mut open = lock(&OPEN);
        open.retain(|client| client.strong_count() > 0);
        let known = open.iter().filter_map(Weak::upgrade);
        let known = known.filter(|it| std::ptr::eq(it.plugin, plugin)).max_by_key(|it| it.devices);
        let mut client = known.map_or_else(|| Client::open(plugin, None), Ok)?;
        if client.is_host && (client.devices + 1..=MOST_HOST_DEVICES).contains(&count) {
            client = Client::open(plugin, Some(count))?;
        }
        let (name, found) = (plugin.path.display(), client.devices);
        ensure!(found > 0, "{name} finds no device");
        ensure!(found >= count, "{count} devices are needed, but {name} has {found}");
        open.retain(|known| known.as_ptr() != Arc::as_ptr(&client));
        open.push(Arc::downgrade(&client));
        Ok(client)
    }

    fn open(plugin: &'static Plugin, host_devices: Option<usize>) -> Result<Arc<Client>> {
        let options = Vec::from_iter(host_devices.map(|value| abi::NamedValue {
            header: Header::of::<abi::NamedValue>(),
            name: Span::of(&b"cpu_device_count"[..]),
            kind: abi::INTEGER,
            value,
            len: 1,
        }));
        let create = abi::ClientCreate { options: Span::of(&options[..]), ..Default::default() };
        // SAFETY: the options outlive the call.
        let created = unsafe { plugin.call(create) };
        let unusable = format!("{} finds no device that it can use", plugin.path.display());
        let handle = created.map_err(|error| error.note(unusable))?.client;
        let (devices, is_host, identity, turn) = Default::default();
        let mut client = Client { plugin, handle, devices, is_host, identity, turn };
        client.describe()?;
        Ok(Arc::new(client))
    }

    fn describe(&mut self) -> Result<()> {
        let (plugin, client) = (self.plugin, self.handle);
        // SAFETY: the client owns its devices and all these texts.
        let (name, version, kinds) = unsafe {
            let name = plugin.call(abi::ClientPlatformName { client, ..Default::default() })?;
            let version =
                plugin.call(abi::ClientPlatformVersion { client, ..Default::default() })?;
            let all =
                plugin.call(abi::ClientAddressableDevices { client, ..Default::default() })?;
            let mut kinds = Vec::new();
            for &device in all.devices.get() {
                let abi::DeviceGetDescription { description, .. } =
                    plugin.call(abi::DeviceGetDescription { device, ..Default::default() })?;
                let kind = abi::DeviceDescriptionKind { description, ..Default::default() };
                kinds.push(plugin.call(kind)?.kind.get());
            }
            (name.name.get(), version.version.get(), kinds)
        };
        (self.devices, self.is_host) = (kinds.len(), name == b"cpu");
        let file = plugin.path.metadata().and_then(|file| Ok((file.len(), file.modified()?))).ok();
        // Code for the host uses all of its instructions, and a cache may be on a shared disk.
        let host = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let features =
            host.lines().find(|it| it.starts_with("flags") || it.starts_with("Features"));
        self.identity = format!("{:?}", (&plugin.path, file, name, version, kinds, features));
        Ok(())
    }

    pub fn plugin(&self) -> &'static Plugin {
        self.plugin
    }

    pub fn device_count(&self) -> usize {
        self.devices
    }

    /// All about the plugin and its devices that compiled code depends on.
    pub fn identity(&self) -> &str {
        &self.identity
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let destroy = abi::ClientDestroy { client: self.handle, ..Default::default() };
        // SAFETY: every buffer and executable holds its client, so none is left.
        let _ = unsafe { self.plugin.call(destroy) };
    }
}
