//! Lets tonic frame messages as plain bytes, so that its code is built once for all methods.

use bytes::{Buf, BufMut, Bytes};
use futures_util::future::BoxFuture;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::server::UnaryService;
use tonic::{Request, Response, Status};

pub struct Verbatim;

impl Codec for Verbatim {
    type Encode = Vec<u8>;
    type Decode = Bytes;
    type Encoder = Verbatim;
    type Decoder = Verbatim;

    fn encoder(&mut self) -> Verbatim {
        Verbatim
    }

    fn decoder(&mut self) -> Verbatim {
        Verbatim
    }
}

impl Encoder for Verbatim {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, message: Vec<u8>, out: &mut EncodeBuf<'_>) -> Result<(), Status> {
        out.put_slice(&message);
        Ok(())
    }
}

impl Decoder for Verbatim {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, message: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(message.copy_to_bytes(message.remaining())))
    }
}

type Answer<'a> = BoxFuture<'a, Result<Response<Vec<u8>>, Status>>;

/// A service that answers one message.
pub struct Unary<'a>(Option<Box<dyn FnOnce(Bytes) -> Answer<'a> + Send + 'a>>);

impl<'a> Unary<'a> {
    pub fn new(answer: impl FnOnce(Bytes) -> Answer<'a> + Send + 'a) -> Unary<'a> {
        Unary(Some(Box::new(answer)))
    }
}

impl<'a> UnaryService<Bytes> for Unary<'a> {
    type Response = Vec<u8>;
    type Future = Answer<'a>;

    fn call(&mut self, request: Request<Bytes>) -> Answer<'a> {
        match self.0.take() {
            Some(answer) => answer(request.into_inner()),
            None => Box::pin(async { Err(Status::internal("expected one message")) }),
        }
    }
}
