//! Accepts connections, and keeps clients that are slow, large or unknown from doing harm.

pub mod body;
mod stream;
pub mod tls;
mod tokens;

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use stream::{Impatient, Stream};
pub use tokens::Tokens;

use crate::Flags;

/// The bytes that an HTTP/2 client sends first.
const HTTP2_PREFACE: usize = 24;
/// Large enough that a tensor does not wait for acknowledgements.
const WINDOW_BYTES: u32 = 4 << 20;

pub enum Listener {
    Tcp(TcpListener),
    #[cfg(unix)]
    Unix(tokio::net::UnixListener),
}

impl Listener {
    async fn accept(&self) -> io::Result<Box<dyn Stream>> {
        match self {
            Listener::Tcp(listener) => {
                let (stream, _) = listener.accept().await?;
                let _ = stream.set_nodelay(true);
                Ok(Box::new(stream))
            }
            #[cfg(unix)]
            Listener::Unix(listener) => Ok(Box::new(listener.accept().await?.0)),
        }
    }
}

/// How the connections of one listener are served.
pub struct Endpoint {
    router: Router,
    http: Builder<TokioExecutor>,
    tls: Option<TlsAcceptor>,
    patience: Duration,
    /// The bytes that a client must send in that time, where hyper would wait for ever.
    greeting: usize,
    max_age: Duration,
    max_connections: usize,
}

impl Endpoint {
    pub fn rest(router: Router, tls: Option<TlsAcceptor>, flags: &Flags) -> Endpoint {
        let patience = flags.client_timeout_in_ms;
        let mut http = Builder::new(TokioExecutor::new()).http1_only();
        http.http1().timer(TokioTimer::new()).header_read_timeout(patience);
        let max_connections = flags.max_connections as usize;
        Endpoint {
            router,
            http,
            tls,
            patience,
            greeting: 0,
            max_age: Duration::MAX,
            max_connections,
        }
    }

    pub fn grpc(router: Router, tls: Option<TlsAcceptor>, flags: &Flags) -> Endpoint {
        let mut http = Builder::new(TokioExecutor::new()).http2_only();
        http.http2()
            .timer(TokioTimer::new())
            .keep_alive_interval(flags.client_timeout_in_ms * 2)
            .keep_alive_timeout(flags.client_timeout_in_ms)
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(4 * WINDOW_BYTES)
            .max_frame_size(1 << 18)
            .max_concurrent_streams(
                flags.channel_argument("grpc.max_concurrent_streams").or(Some(4096)),
            )
            // Clients cancel in numbers when their deadlines pass under load.
            .max_pending_accept_reset_streams(4096);
        let age = flags.channel_argument("grpc.max_connection_age_ms");
        let max_age = age.map_or(Duration::MAX, |millis| Duration::from_millis(millis.into()));
        Endpoint { http, greeting: HTTP2_PREFACE, max_age, ..Endpoint::rest(router, tls, flags) }
    }

    /// Serves until `stopping` is true. Each connection holds a clone of that until it has ended.
    pub async fn listen(self, listener: Listener, mut stopping: watch::Receiver<bool>) {
        let (room, endpoint) = (Arc::new(Semaphore::new(self.max_connections)), Arc::new(self));
        loop {
            let next = async { (room.clone().acquire_owned().await, listener.accept().await) };
            let (place, accepted) = tokio::select! {
                next = next => next,
                () = until(&mut stopping) => return,
            };
            match accepted {
                Ok(stream) => {
                    let (endpoint, stopping) = (endpoint.clone(), stopping.clone());
                    tokio::spawn(async move {
                        endpoint.serve(stream, stopping).await;
                        drop(place);
                    });
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    /// A connection's errors are its client's business.
    async fn serve(&self, mut stream: Box<dyn Stream>, mut stopping: watch::Receiver<bool>) {
        if let Some(tls) = &self.tls {
            let Ok(Ok(secured)) = timeout(self.patience, tls.accept(stream)).await else { return };
            stream = Box::new(secured);
        }
        let stream = TokioIo::new(Impatient::new(stream, self.patience, self.greeting));
        let service = TowerToHyperService::new(self.router.clone());
        let mut connection = pin!(self.http.serve_connection(stream, service));
        tokio::select! {
            _ = &mut connection => return,
            () = until(&mut stopping) => {}
            () = sleep(self.max_age) => {}
        }
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}

async fn until(flag: &mut watch::Receiver<bool>) {
    let _ = flag.wait_for(|&is_set| is_set).await;
}
