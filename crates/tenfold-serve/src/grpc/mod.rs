//! The gRPC services: prediction, models, health and reflection.

mod codec;
mod methods;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::HeaderMap;
use axum::response::Response;
use axum::routing::post;
use bytes::Bytes;
use tonic::Status;
use tonic::codec::CompressionEncoding;
use tonic::service::Routes;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;
use tonic_reflection::server::Builder;

use codec::{Unary, Verbatim};
use methods::{Method, SERVICES};

use crate::api::Service;
use crate::error::{Error, Result, error};
use crate::transport::{Tokens, body};

const PACKAGE: &str = "tensorflow.serving";

/// Must be called on the runtime, where it leaves a task that keeps the health service current.
pub fn router(service: Arc<Service>, tokens: &Tokens) -> Result<Router> {
    let reflection = || {
        Builder::configure()
            .register_file_descriptor_set(methods::descriptors())
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let failed = |cause| error!(Internal, "cannot describe the services: {cause}");
    let mut router = Routes::new(reflection().build_v1().map_err(failed)?)
        .add_service(reflection().build_v1alpha().map_err(failed)?)
        .into_axum_router();
    for &method in Method::ALL {
        let path = format!("/{PACKAGE}.{}/{}", method.service(), method.name());
        router = router.route(&path, post(unary).with_state((service.clone(), method)));
    }
    let (reporter, health) = tonic_health::server::health_reporter();
    tokio::runtime::Handle::current().block_on(report_health(&service, &reporter));
    tokio::spawn(async move {
        loop {
            service.context.changed.notified().await;
            report_health(&service, &reporter).await;
        }
    });
    Ok(Routes::from(tokens.guard(router, refusal)).add_service(health).into_axum_router())
}

async fn report_health(service: &Service, reporter: &HealthReporter) {
    let status =
        if service.is_ready() { ServingStatus::Serving } else { ServingStatus::NotServing };
    let full_names = SERVICES.map(|name| format!("{PACKAGE}.{name}"));
    for name in [""].into_iter().chain(SERVICES).chain(full_names.iter().map(String::as_str)) {
        reporter.set_service_status(name, status).await;
    }
}

/// Reads the request within the server's limits, and leaves its framing to tonic.
async fn unary(
    State((service, method)): State<(Arc<Service>, Method)>,
    request: Request,
) -> Response {
    let (flags, mut call) = (&service.context.flags, service.begin(method.name(), "GRPC"));
    let read = body::read(request, &mut call.memory, flags.client_timeout_in_ms).await;
    let read = read.and_then(|(head, bytes)| {
        call.set_urgency(&head.headers, timeout(&head.headers)).map(|()| (head, bytes))
    });
    let (head, bytes) = match read {
        Ok(read) => read,
        Err(error) => return call.end(Err(error)).unwrap_or_else(refusal),
    };
    let received = bytes.len();
    let answer = Unary::new(move |message: Bytes| {
        Box::pin(async move {
            let outcome = match call.memory.take(message.len().saturating_sub(received)) {
                Ok(()) => methods::answer(&mut call, method, message).await,
                Err(error) => Err(error),
            };
            Ok(tonic::Response::new(call.end(outcome)?))
        })
    });
    let mut framing = tonic::server::Grpc::new(Verbatim)
        .accept_compressed(CompressionEncoding::Gzip)
        .max_decoding_message_size(flags.max_request_bytes);
    framing.unary(answer, Request::from_parts(head, Body::from(bytes))).await.map(Body::new)
}

fn refusal(error: Error) -> Response {
    Status::from(error).into_http()
}

/// The header `grpc-timeout`: at most 8 digits and a unit.
fn timeout(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get("grpc-timeout")?.to_str().ok()?;
    let (digits, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(digits.parse().ok()?)
}
