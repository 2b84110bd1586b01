//! Reads a request's body within limits of size and time.

use std::io::Read;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::header::{CONTENT_ENCODING, EXPECT};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, Version};
use flate2::read::MultiGzDecoder;
use http_body_util::BodyExt;
use tokio::time::{Instant, timeout, timeout_at};

use crate::api::Allowance;
use crate::error::{Result, error};

/// The least that a client must send in each second, on average, beyond its first timeout.
const MIN_BYTES_PER_SECOND: f64 = 16_384.0;
/// How long a refused body is read, so that its sender gets to see the refusal.
const DISCARD_TIME: Duration = Duration::from_secs(5);

/// A client may pause for `patience` at most.
pub async fn read(
    request: Request,
    memory: &mut Allowance,
    patience: Duration,
) -> Result<(Parts, Vec<u8>)> {
    let (head, mut body) = request.into_parts();
    let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    if let Err(error) = memory.check(announced) {
        discard(Request::from_parts(head, body)).await;
        return Err(error);
    }
    let (start, mut bytes) = (Instant::now(), Vec::new());
    while !body.is_end_stream() {
        let earned = Duration::from_secs_f64(bytes.len() as f64 / MIN_BYTES_PER_SECOND);
        let deadline = Instant::now().min(start + earned) + patience;
        let Ok(frame) = timeout_at(deadline, body.frame()).await else {
            let error = error!(DeadlineExceeded, "the request stalled after {} bytes", bytes.len());
            return Err(error.with_http_status(StatusCode::REQUEST_TIMEOUT));
        };
        let Some(frame) = frame else { break };
        let frame =
            frame.map_err(|cause| error!(InvalidArgument, "the body is broken: {cause}"))?;
        let data = frame.into_data().unwrap_or_default();
        if let Err(error) = memory.take(data.len()) {
            drop(bytes);
            memory.give_back();
            drain(head.version, body).await;
            return Err(error);
        }
        bytes.extend_from_slice(&data);
    }
    Ok((head, bytes))
}

/// Passes over the body of a request that is refused, unless its client has yet to send it.
pub async fn discard(request: Request) {
    if !request.headers().contains_key(EXPECT) {
        drain(request.version(), request.into_body()).await;
    }
}

/// HTTP/1 can stop a sender only by closing the connection, which loses the response.
async fn drain(version: Version, mut body: Body) {
    if version < Version::HTTP_2 {
        let all = async { while let Some(Ok(_)) = body.frame().await {} };
        let _ = timeout(DISCARD_TIME, all).await;
    }
}

pub fn decompressed(
    bytes: Vec<u8>,
    headers: &HeaderMap,
    memory: &mut Allowance,
) -> Result<Vec<u8>> {
    const STEP: u64 = 1 << 16;
    match headers.get(CONTENT_ENCODING).map(|name| name.as_bytes()) {
        None | Some(b"identity") => Ok(bytes),
        Some(b"gzip") => tokio::task::block_in_place(|| {
            let (mut decoder, mut plain) = (MultiGzDecoder::new(&bytes[..]), Vec::new());
            loop {
                match decoder.by_ref().take(STEP).read_to_end(&mut plain) {
                    Ok(0) => return Ok(plain),
                    Ok(count) => memory.take(count)?,
                    Err(cause) => return Err(error!(InvalidArgument, "expected gzip: {cause}")),
                }
            }
        }),
        Some(_) => Err(error!(InvalidArgument, "the only Content-Encoding is gzip")
            .with_http_status(StatusCode::UNSUPPORTED_MEDIA_TYPE)),
    }
}
