//! gRPC, with messages written field by field. `.ci/serve` tests the official client.

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::Request;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tonic::{Code, Status};

use crate::client::{Client, Folder, eventually, start_model};

const PREDICT: &str = "tensorflow.serving.PredictionService/Predict";
const RELOAD: &str = "tensorflow.serving.ModelService/HandleReloadConfigRequest";
const FLOAT: u64 = 1;
const STRING: u64 = 7;

fn field(number: u32, bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut out = Vec::new();
    prost::encoding::bytes::encode(number, &bytes.as_ref().to_vec(), &mut out);
    out
}

fn integer(number: u32, value: u64) -> Vec<u8> {
    let mut out = Vec::new();
    prost::encoding::uint64::encode(number, &value, &mut out);
    out
}

fn floats(number: u32, values: &[f32]) -> Vec<u8> {
    field(number, values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<u8>>())
}

fn vector(dtype: u64, length: u64, values: Vec<u8>) -> Vec<u8> {
    [integer(1, dtype), field(2, field(2, integer(1, length))), values].concat()
}

fn request(signature: &str, x: Vec<u8>) -> Vec<u8> {
    let spec = [field(1, "m"), field(3, signature)].concat();
    [field(1, spec), field(2, [field(1, "x"), field(2, x)].concat())].concat()
}

fn response(signature: &str, y: Vec<u8>) -> Vec<u8> {
    let spec = [field(1, "m"), field(2, integer(1, 1)), field(3, signature)].concat();
    [field(1, [field(1, "y"), field(2, y)].concat()), field(2, spec)].concat()
}

fn call(
    server: &Client,
    method: &str,
    headers: &[(&str, &str)],
    message: &[u8],
) -> Result<Vec<u8>, Code> {
    let address = server.0.grpc_address().unwrap();
    let framed = [&[0], &(message.len() as u32).to_be_bytes()[..], message].concat();
    let request = Request::post(format!("http://{address}/{method}"));
    let headers = [("content-type", "application/grpc"), ("te", "trailers")].iter().chain(headers);
    let request = headers.fold(request, |request, (name, value)| request.header(*name, *value));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let stream = tokio::net::TcpStream::connect(address).await.unwrap();
        stream.set_nodelay(true).unwrap();
        let greeted =
            hyper::client::conn::http2::handshake(TokioExecutor::new(), TokioIo::new(stream));
        let (mut sender, connection) = greeted.await.unwrap();
        tokio::spawn(connection);
        let sent = sender.send_request(request.body(Full::new(Bytes::from(framed))).unwrap());
        let (head, body) = sent.await.unwrap().into_parts();
        if let Some(status) = Status::from_header_map(&head.headers) {
            return Err(status.code());
        }
        let body = body.collect().await.unwrap();
        assert_eq!(body.trailers().unwrap()["grpc-status"], "0");
        Ok(body.to_bytes()[5..].to_vec())
    })
}

#[test]
fn tensors_come_in_any_form_and_go_as_lists() {
    let server = start_model(&[]);
    let expected = Ok(response("serving_default", vector(FLOAT, 2, floats(5, &[3.0, 3.0]))));
    for values in [floats(5, &[2.0, 2.0]), floats(4, &[2.0, 2.0]), floats(5, &[2.0])] {
        assert_eq!(call(&server, PREDICT, &[], &request("", vector(FLOAT, 2, values))), expected);
    }
    let large = vector(STRING, 1, field(8, vec![7; 5 << 20]));
    let answer = call(&server, PREDICT, &[], &request("string", large.clone()));
    assert!(answer == Ok(response("string", large)));

    let server = start_model(&["--enable_serialization_as_tensor_content"]);
    assert_eq!(
        call(&server, PREDICT, &[], &request("float32", vector(FLOAT, 1, floats(5, &[2.0])))),
        Ok(response("float32", vector(FLOAT, 1, floats(4, &[2.0]))))
    );
}

#[test]
fn failures_have_their_codes() {
    let server = start_model(&["--max_request_bytes=10000"]);
    let one = |value| vector(FLOAT, 1, floats(5, &[value]));
    for (message, code) in [
        (vec![], Code::InvalidArgument),
        (vec![0x0a, 0x7f], Code::InvalidArgument),
        (vec![0x7b; 5000], Code::InvalidArgument),
        (field(1, field(1, "other")), Code::NotFound),
        (request("other", one(1.0)), Code::FailedPrecondition),
        ([request("", one(1.0)), field(3, "other")].concat(), Code::InvalidArgument),
        (request("int32", one(1.0)), Code::InvalidArgument),
        (request("", vector(FLOAT, 3, floats(4, &[1.0]))), Code::InvalidArgument),
        (request("", vector(FLOAT, u64::MAX, vec![])), Code::InvalidArgument),
        (request("", vector(FLOAT, 1 << 40, floats(5, &[1.0]))), Code::ResourceExhausted),
        (request("string", vector(STRING, 50, field(8, [0; 500]))), Code::ResourceExhausted),
        (request("", vector(FLOAT, 3000, floats(5, &[1.0; 3000]))), Code::ResourceExhausted),
    ] {
        assert_eq!(call(&server, PREDICT, &[], &message), Err(code));
    }
    let (spin, timeout) = (request("spin", one(f32::INFINITY)), [("grpc-timeout", "50m")]);
    assert_eq!(call(&server, PREDICT, &timeout, &spin), Err(Code::DeadlineExceeded));
    assert_eq!(call(&server, "tensorflow.serving.Other/Run", &[], &[]), Err(Code::Unimplemented));
}

#[test]
fn only_health_needs_no_token() {
    let folder = Folder::new();
    let server = start_model(&["--bearer_token_file", &folder.write("token", "secret")]);
    let message = request("", vector(FLOAT, 1, vec![]));
    for method in [PREDICT, RELOAD, "grpc.reflection.v1.ServerReflection/ServerReflectionInfo"] {
        assert_eq!(call(&server, method, &[], &message), Err(Code::Unauthenticated));
    }
    assert!(call(&server, PREDICT, &[("authorization", "Bearer secret")], &message).is_ok());
    let health = || call(&server, "grpc.health.v1.Health/Check", &[], &[]);
    eventually("it is serving", || health() == Ok(integer(1, 1)));
}

#[test]
fn clients_replace_the_config_only_if_they_may() {
    let folder = Folder::new();
    folder.add_version("new", 5);
    let config = |name: &str| {
        let model = [field(1, name), field(2, folder.path(name))].concat();
        field(1, field(1, field(1, model)))
    };
    assert_eq!(call(&start_model(&[]), RELOAD, &[], &config("new")), Err(Code::PermissionDenied));
    let server = start_model(&["--enable_config_reload"]);
    assert_eq!(call(&server, RELOAD, &[], &[]), Err(Code::InvalidArgument));
    assert_eq!(server.factor("m"), Some(2));
    assert_eq!(call(&server, RELOAD, &[], &config("new")), Ok(field(1, "")));
    assert_eq!((server.factor("m"), server.factor("new")), (None, Some(5)));
    assert_eq!(call(&server, RELOAD, &[], &config("absent")), Err(Code::NotFound));
}
