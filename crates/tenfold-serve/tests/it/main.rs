//! Tests that start a server on loopback, and call it as clients do.

mod batching;
mod client;
mod grpc;
mod limits;
mod remote;
mod rest;
mod versions;
