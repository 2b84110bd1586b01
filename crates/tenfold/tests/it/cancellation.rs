//! Calls that are stopped. Each would otherwise run for hours.

use std::sync::{Arc, Barrier};
use std::time::{Duration, Instant};

use tenfold::{Backend, Cancellation, ErrorKind, Model, Options, Result, Tensor};

const ENDLESS: i64 = 1 << 50;

/// `main` writes `n` into row 1 of a large variable, and then counts down from it with `$step`.
const COUNTDOWN: &str = r#"
func.func @main(%n: $I) -> $I {
  %h = "tf.VarHandleOp"() {shared_name = "v", _value = dense<0> : tensor<8192xi64>} : () -> $H
  %at = "tf.Const"() {value = dense<1> : $I} : () -> $I
  "tf.ResourceScatterUpdate"(%h, %at, %n) : ($H, $I, $I) -> ()
  %r = "tf.While"(%n) {cond = @more, body = @next, is_stateless = false} : ($I) -> $I
  return %r : $I
}
func.func private @more(%n: $I) -> $I {
  return %n : $I
}
func.func private @next(%n: $I) -> $I {
  %one = "tf.Const"() {value = dense<1> : $I} : () -> $I
  $step
  return %m : $I
}"#;
const COMPILED: &str = r#"%m = "tf.Sub"(%n, %one) : ($I, $I) -> $I"#;
const ON_HOST: &str = r#"%s = "tf.AsString"(%n) : ($I) -> tensor<!tf_type.string>
  %k = "tf.StringToNumber"(%s) : (tensor<!tf_type.string>) -> $I
  %m = "tf.Sub"(%k, %one) : ($I, $I) -> $I"#;

fn countdown(step: &str, backend: Backend) -> Model {
    let text = COUNTDOWN.replace("$step", step).replace("$I", "tensor<i64>");
    let text = text.replace("$H", "tensor<!tf_type.resource<tensor<8192xi64>>>");
    Options::new().backend(backend).load_bytes(text).unwrap()
}

fn count(model: &Model, n: i64, cancellation: &Cancellation) -> Result<()> {
    model.default_signature()?.run_with([("arg0", Tensor::scalar(n))], cancellation).map(drop)
}

fn stopped(model: &Model, cancellation: &Cancellation) -> ErrorKind {
    count(model, ENDLESS, cancellation).unwrap_err().kind()
}

fn written(model: &Model) -> i64 {
    model.variables().unwrap()[0].1.as_slice::<i64>().unwrap()[1]
}

fn soon() -> Cancellation {
    Cancellation::new().with_timeout(Duration::from_millis(30))
}

#[test]
fn a_deadline_stops_a_loop_and_changes_no_variable() {
    for (step, backend) in
        [(COMPILED, Backend::Cpu), (ON_HOST, Backend::Cpu), (COMPILED, Backend::Reference)]
    {
        let model = countdown(step, backend);
        count(&model, 3, &Cancellation::new()).unwrap();
        assert_eq!(stopped(&model, &soon()), ErrorKind::DeadlineExceeded);
        assert_eq!(written(&model), 3);
        if step == COMPILED {
            assert_eq!(tenfold::internal::memory(&model).arena_bytes, 0);
        }
        count(&model, 5, &Cancellation::new().with_timeout(Duration::MAX)).unwrap();
        assert_eq!(written(&model), 5);
    }
}

#[test]
fn a_call_that_is_stopped_already_does_not_start() {
    let (model, cancelled) = (countdown(COMPILED, Backend::Cpu), Cancellation::new());
    cancelled.clone().cancel();
    assert_eq!(count(&model, 1, &cancelled).unwrap_err().kind(), ErrorKind::Cancelled);
    let late = Cancellation::new().with_deadline(Instant::now()).with_timeout(Duration::MAX);
    assert_eq!(count(&model, 1, &late).unwrap_err().kind(), ErrorKind::DeadlineExceeded);
    assert_eq!(written(&model), 0);
    model.run([("arg0", Tensor::scalar(2_i64))]).unwrap();
    assert_eq!(written(&model), 2);
}

#[test]
fn a_poll_stops_a_call() {
    let model = countdown(COMPILED, Backend::Cpu);
    assert_eq!(stopped(&model, &Cancellation::new().with_poll(|| true)), ErrorKind::Cancelled);
}

#[test]
fn a_call_stops_while_it_waits_for_another() {
    let (model, running) = (countdown(COMPILED, Backend::Cpu), Arc::new(Barrier::new(2)));
    let (inside, once) = (running.clone(), std::sync::Once::new());
    let first = Cancellation::new().with_poll(move || {
        once.call_once(|| _ = inside.wait());
        false
    });
    std::thread::scope(|scope| {
        let holder = scope.spawn(|| stopped(&model, &first));
        running.wait();
        let waiter = stopped(&model, &soon());
        first.cancel();
        assert_eq!(holder.join().unwrap(), ErrorKind::Cancelled);
        assert_eq!(waiter, ErrorKind::DeadlineExceeded);
    });
    assert_eq!(written(&model), 0);
}
