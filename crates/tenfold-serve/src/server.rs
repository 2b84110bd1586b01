//! Starts a server, and stops it without losing a request.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::OptionFuture;
use tokio::net::TcpSocket;
use tokio::runtime::Runtime;
use tokio::sync::watch;

use crate::api::Service;
use crate::config::{self, Batching, Plan};
use crate::error::{Error, Result, error};
use crate::flags::Port;
use crate::models::Context;
use crate::sources::Access;
use crate::transport::{Endpoint, Listener, Tokens, tls};
use crate::{Flags, STACK_BYTES, config_source, grpc, rest};

/// A running server. Dropping it drains it.
pub struct Server {
    service: Arc<Service>,
    runtime: Runtime,
    /// Every listener and connection holds a receiver.
    stopping: watch::Sender<bool>,
    signals: Option<Signals>,
    grpc_address: Option<SocketAddr>,
    rest_address: Option<SocketAddr>,
}

impl Server {
    /// Listens at once, and loads the models meanwhile. A request waits for its model's first load.
    pub fn start(flags: Flags) -> Result<Server> {
        flags.check().map_err(|fault| error!(InvalidArgument, "{fault}"))?;
        let parameters = config::read(&flags.batching_parameters_file)?;
        let batching = flags.enable_batching.then(|| Batching::of(parameters)).transpose();
        let context = Arc::new(Context {
            batching: batching.map_err(|error| error.during(&flags.batching_parameters_file))?,
            access: Access::new(&flags)?,
            flags,
            metrics: Default::default(),
            changed: Default::default(),
        });
        let mut server = Server {
            runtime: runtime(&context.flags).map_err(failed("start the network's threads"))?,
            service: Arc::new(Service::start(context.clone())?),
            stopping: watch::Sender::new(false),
            signals: None,
            grpc_address: None,
            rest_address: None,
        };
        let flags = &context.flags;
        if flags.model_config_file.is_empty() {
            let plan = Plan::latest(flags.model_base_path.clone());
            server.service.models.apply([(flags.model_name.clone(), plan)].into())?;
        } else {
            config_source::follow(&server.service)?;
        }
        server.listen(flags)?;
        Ok(server)
    }

    /// Where gRPC is served.
    pub fn grpc_address(&self) -> Option<SocketAddr> {
        self.grpc_address
    }

    /// Where REST is served.
    pub fn rest_address(&self) -> Option<SocketAddr> {
        self.rest_address
    }

    /// Serves until SIGTERM or SIGINT, and then drains. A second signal cuts that short.
    pub fn serve_until_signal(mut self) -> Result<()> {
        let _entered = self.runtime.enter();
        let mut signals = Signals::new().map_err(failed("listen for signals"))?;
        let [grpc, rest] = [self.grpc_address, self.rest_address];
        let [grpc, rest] = [grpc, rest].map(|address| address.map(|address| address.to_string()));
        tracing::info!(grpc, rest, "listening");
        self.runtime.block_on(signals.next());
        self.signals = Some(signals);
        Ok(())
    }

    fn listen(&mut self, flags: &Flags) -> Result<()> {
        let _entered = self.runtime.enter();
        let tokens = Tokens::read(flags.bearer_token_file.as_deref())?;
        let tls = |is_on: bool, protocol| {
            is_on.then(|| tls::acceptor(&flags.ssl_config_file, protocol)).transpose()
        };
        let grpc_router = grpc::router(self.service.clone(), &tokens)?;
        let grpc_tls = tls(!flags.ssl_config_file.is_empty(), "h2")?;
        let grpc = || Endpoint::grpc(grpc_router.clone(), grpc_tls.clone(), flags);
        let mut doors = Vec::new();
        if let Some((listener, address)) = bind(flags, flags.port)? {
            doors.push((grpc(), listener));
            self.grpc_address = Some(address);
        }
        if let Some(path) = &flags.grpc_socket_path {
            let listener =
                bind_socket(path).map_err(failed(format!("listen on {}", path.display())));
            doors.push((grpc(), listener?));
        }
        if let Some((listener, address)) = bind(flags, flags.rest_api_port)? {
            let router = rest::router(self.service.clone(), &tokens)?;
            let tls = tls(flags.rest_api_enable_tls, "http/1.1")?;
            doors.push((Endpoint::rest(router, tls, flags), listener));
            self.rest_address = Some(address);
        }
        for (endpoint, listener) in doors {
            tokio::spawn(endpoint.listen(listener, self.stopping.subscribe()));
        }
        Ok(())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let (service, mut signals) = (&self.service, self.signals.take());
        let flags = &service.context.flags;
        service.is_draining.store(true, Relaxed);
        service.context.changed.notify_one();
        let drain = async {
            if !self.stopping.is_closed() {
                tracing::info!("draining");
                tokio::time::sleep(flags.shutdown_delay_seconds).await;
            }
            self.stopping.send_replace(true);
            if tokio::time::timeout(flags.drain_timeout_seconds, self.stopping.closed())
                .await
                .is_err()
            {
                tracing::warn!(connections = self.stopping.receiver_count(), "gave up draining");
            }
        };
        self.runtime.block_on(async {
            tokio::select! {
                () = drain => {}
                Some(()) = OptionFuture::from(signals.as_mut().map(Signals::next)) => {}
            }
        });
        service.scheduler.stop();
        let _ = service.models.apply(BTreeMap::new());
    }
}

fn runtime(flags: &Flags) -> io::Result<Runtime> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let threads = Some(flags.rest_api_num_threads).filter(|&threads| threads > 0);
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads.unwrap_or(cores).min(1024))
        .max_blocking_threads(2 * cores)
        .thread_name("network")
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build()
}

fn failed(what: impl std::fmt::Display) -> impl FnOnce(io::Error) -> Error {
    move |cause| error!(Unavailable, "cannot {what}: {cause}")
}

fn bind(flags: &Flags, Port(port): Port) -> Result<Option<(Listener, SocketAddr)>> {
    const BACKLOG: u32 = 4096;
    let Some(address) = port.map(|port| SocketAddr::new(flags.host, port)) else { return Ok(None) };
    let bound = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        let address = socket.local_addr()?;
        Ok(Some((Listener::Tcp(socket.listen(BACKLOG)?), address)))
    };
    bound().map_err(failed(format!("listen on {address}")))
}

/// Takes the place of a socket that an earlier server left behind.
#[cfg(unix)]
fn bind_socket(path: &Path) -> io::Result<Listener> {
    use std::os::unix::fs::FileTypeExt;

    let is_socket = path.symlink_metadata().is_ok_and(|file| file.file_type().is_socket());
    if is_socket && std::os::unix::net::UnixStream::connect(path).is_err() {
        std::fs::remove_file(path)?;
    }
    tokio::net::UnixListener::bind(path).map(Listener::Unix)
}

#[cfg(not(unix))]
fn bind_socket(_: &Path) -> io::Result<Listener> {
    Err(io::ErrorKind::Unsupported.into())
}

/// The signals that ask for an end.
struct Signals(#[cfg(unix)] tokio::signal::unix::Signal);

impl Signals {
    fn new() -> io::Result<Signals> {
        #[cfg(unix)]
        use tokio::signal::unix::{SignalKind, signal};

        Ok(Signals(
            #[cfg(unix)]
            signal(SignalKind::terminate())?,
        ))
    }

    async fn next(&mut self) {
        #[cfg(unix)]
        let terminated = self.0.recv();
        #[cfg(not(unix))]
        let terminated = std::future::pending::<()>();
        tokio::select! {
            _ = terminated => {}
            _ = tokio::signal::ctrl_c() => {}
        }
    }
}
