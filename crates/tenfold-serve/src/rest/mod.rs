//! The REST API, with the pages for probes and for Prometheus.

mod inputs;
mod json;
mod outputs;
mod route;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{self, HeaderMap, HeaderValue};
use axum::http::{Method, StatusCode};
use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use serde_json::{Value, json};
use tonic::Code;

use route::Action;

use crate::api::{self, Call, Service, examples, with_weight};
use crate::config;
use crate::error::{Error, Result, ensure, error};
use crate::proto::{ModelSpec, MonitoringConfig};
use crate::transport::{Tokens, body};

const METRICS_PATH: &str = "/monitoring/prometheus/metrics";
const LIVENESS_PATH: &str = "/healthz";
const READINESS_PATH: &str = "/readyz";

type Shared = State<Arc<Service>>;

pub fn router(service: Arc<Service>, tokens: &Tokens) -> Result<Router> {
    let flags = &service.context.flags;
    let mut router = Router::new().without_v07_checks().fallback(models);
    for path in metrics_paths(&flags.monitoring_config_file)? {
        router = router.route(&path, get(metrics));
    }
    router = tokens
        .guard(router, refusal)
        .route(LIVENESS_PATH, get("ok\n"))
        .route(READINESS_PATH, get(readiness));
    if flags.rest_api_enable_cors_support {
        router = router.layer(map_response(allow_any_origin));
    }
    Ok(router.with_state(service))
}

fn metrics_paths(config_file: &str) -> Result<Vec<String>> {
    let MonitoringConfig { prometheus_config: given } = config::read(config_file)?;
    let path = if given.path.is_empty() { METRICS_PATH.into() } else { given.path };
    ensure!(
        path.starts_with('/')
            && !path.contains(['{', '}'])
            && ![LIVENESS_PATH, READINESS_PATH].contains(&path.as_str()),
        "{config_file}: the metrics cannot have the path '{path}'"
    );
    Ok(match given.enable {
        _ if config_file.is_empty() => vec![path, "/metrics".into()],
        true => vec![path],
        false => vec![],
    })
}

async fn metrics(State(service): Shared) -> Response {
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], service.metrics_page()).into_response()
}

async fn readiness(State(service): Shared) -> Response {
    match service.is_ready() {
        true => "ready\n".into_response(),
        false => (StatusCode::SERVICE_UNAVAILABLE, "not ready\n").into_response(),
    }
}

async fn allow_any_origin(mut response: Response) -> Response {
    response.headers_mut().extend([
        (header::ACCESS_CONTROL_ALLOW_ORIGIN, HeaderValue::from_static("*")),
        (header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("POST, GET")),
        (
            header::ACCESS_CONTROL_ALLOW_HEADERS,
            HeaderValue::from_static("Content-Type, Authorization, X-Priority, X-Timeout-Ms"),
        ),
    ]);
    response
}

async fn models(State(service): Shared, request: Request) -> Response {
    let (verb, path) = (request.method(), request.uri().path());
    if verb == Method::OPTIONS && service.context.flags.rest_api_enable_cors_support {
        return StatusCode::OK.into_response();
    }
    let Some((spec, action)) = route::parse(verb, path) else {
        let error = match path.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("/v1/")) {
            true => error!(InvalidArgument, "Malformed request: {verb} {path}"),
            false => error!(NotFound, "there is no page {path}; models are under /v1/models/"),
        };
        body::discard(request).await;
        return refusal(error);
    };
    let mut call = service.begin(action.name(), "REST");
    let outcome = answer(&mut call, &spec, action, request).await;
    call.end(outcome).map_or_else(refusal, |json| response(StatusCode::OK, json))
}

async fn answer(
    call: &mut Call<'_>,
    spec: &ModelSpec,
    action: Action,
    request: Request,
) -> Result<Vec<u8>> {
    let flags = &call.service.context.flags;
    let (head, body) = body::read(request, &mut call.memory, flags.client_timeout_in_ms).await?;
    let body = body::decompressed(body, &head.headers, &mut call.memory)?;
    call.set_urgency(&head.headers, timeout(&head.headers, flags.rest_api_timeout_in_ms)?)?;
    match action {
        Action::Status => Ok(pretty(&outputs::status(call.status(Some(spec)).await?))),
        Action::Metadata => Ok(pretty(&outputs::metadata(&*call.version(Some(spec)).await?))),
        Action::Predict => {
            let version = call.admit(Some(spec)).await?;
            let (task, layout) =
                with_weight(body.len(), || inputs::predict(&body, &version, &mut call.memory))?;
            drop(body);
            let specs = version.signature(task.signature).outputs();
            let tensors = call.run(&version, task).await?;
            with_weight(api::weight(&tensors), || outputs::predictions(specs, &tensors, layout))
        }
        Action::Examples(method) => {
            let version = call.admit(Some(spec)).await?;
            let (signature, input) =
                with_weight(body.len(), || inputs::examples(&body, &mut call.memory))?;
            let tensor = examples::serialized(&input, &mut call.memory)?;
            drop((body, input));
            Ok(outputs::results(
                &examples::infer(call, &version, method, &signature, tensor).await?,
            ))
        }
    }
}

/// The shorter of the server's timeout, unless that is 0, and the header `x-timeout-ms`.
fn timeout(headers: &HeaderMap, longest: Duration) -> Result<Option<Duration>> {
    let own = headers.get("x-timeout-ms").map(|value| {
        let millis = value.to_str().ok().and_then(|text| text.parse().ok());
        millis.ok_or_else(|| error!(InvalidArgument, "x-timeout-ms must be a whole number"))
    });
    let own = own.transpose()?.map(Duration::from_millis);
    Ok(own.into_iter().chain(Some(longest).filter(|longest| !longest.is_zero())).min())
}

fn pretty(value: &Value) -> Vec<u8> {
    format!("{value:#}\n").into()
}

fn response(status: StatusCode, json: Vec<u8>) -> Response {
    let mut response = Response::new(json.into());
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

fn refusal(error: Error) -> Response {
    let mut response = response(error.http_status(), pretty(&json!({"error": error.message})));
    let advice = match error.code {
        Code::Unauthenticated => Some((header::WWW_AUTHENTICATE, "Bearer")),
        _ if response.status() == StatusCode::TOO_MANY_REQUESTS => Some((header::RETRY_AFTER, "1")),
        _ => None,
    };
    response
        .headers_mut()
        .extend(advice.map(|(name, text)| (name, HeaderValue::from_static(text))));
    response
}
