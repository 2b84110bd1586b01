//! Bearer tokens.

use std::path::Path;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::Method;
use axum::http::header::AUTHORIZATION;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use subtle::ConstantTimeEq;

use super::body;
use crate::config::read_file;
use crate::error::{Error, Result, ensure, error};

/// The tokens that let a caller in; if there are none, anyone may call.
#[derive(Clone)]
pub struct Tokens(Arc<[Vec<u8>]>);

/// Writes an error as a protocol has it.
type Refusal = fn(Error) -> Response;

impl Tokens {
    pub fn read(path: Option<&Path>) -> Result<Tokens> {
        let Some(path) = path else { return Ok(Tokens(Arc::default())) };
        let text = read_file(path)?;
        let lines = text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
        let tokens: Arc<[_]> = lines.filter(|line| !line.is_empty()).map(Vec::from).collect();
        ensure!(!tokens.is_empty(), "expected a token in {}, but it is empty", path.display());
        Ok(Tokens(tokens))
    }

    /// Guards the routes that `router` has so far.
    pub fn guard<S: Clone + Send + Sync + 'static>(
        &self,
        router: Router<S>,
        refusal: Refusal,
    ) -> Router<S> {
        match self.0.is_empty() {
            true => router,
            false => router.layer(from_fn_with_state((self.clone(), refusal), check)),
        }
    }

    fn admit(&self, header: &[u8]) -> bool {
        const SCHEME: &[u8] = b"bearer ";
        header.split_at_checked(SCHEME.len()).is_some_and(|(scheme, shown)| {
            let is_known = |token: &Vec<u8>| token.ct_eq(shown.trim_ascii()).into();
            scheme.eq_ignore_ascii_case(SCHEME) && self.0.iter().any(is_known)
        })
    }
}

/// A browser sends no token with its `OPTIONS`, to which no route gives anything away.
async fn check(
    State((tokens, refusal)): State<(Tokens, Refusal)>,
    request: Request,
    next: Next,
) -> Response {
    let shown = request.headers().get(AUTHORIZATION);
    let is_preflight =
        request.method() == Method::OPTIONS && request.uri().path().starts_with("/v1/");
    if is_preflight || shown.is_some_and(|shown| tokens.admit(shown.as_bytes())) {
        return next.run(request).await;
    }
    body::discard(request).await;
    refusal(error!(
        Unauthenticated,
        "expected the header 'Authorization: Bearer' with a valid token"
    ))
}
