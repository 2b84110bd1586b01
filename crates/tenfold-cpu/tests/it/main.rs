//! Holds the back end against the interpreter, on every instruction set that this CPU has.

mod backward;
mod control_flow;
mod fusion;
mod harness;
mod integers;
mod movement;
mod narrowing;
mod plans;
mod products;
mod quantized;
mod random;
mod slices;
mod updates;
