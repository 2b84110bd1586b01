//! A connection that fails when its client says nothing at first, or stops reading.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Sleep, sleep};

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

type Timer = Pin<Box<Sleep>>;

pub struct Impatient {
    stream: Box<dyn Stream>,
    patience: Duration,
    /// The bytes that must still come, and by when.
    greeting: Option<(usize, Timer)>,
    /// Runs while nothing can be written.
    stall: Option<Timer>,
}

impl Impatient {
    pub fn new(stream: Box<dyn Stream>, patience: Duration, greeting: usize) -> Impatient {
        let greeting = (greeting > 0).then(|| (greeting, Box::pin(sleep(patience))));
        Impatient { stream, patience, greeting, stall: None }
    }

    fn write<T>(
        &mut self,
        context: &mut Context,
        poll: impl FnOnce(Pin<&mut Box<dyn Stream>>, &mut Context) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        let outcome = poll(Pin::new(&mut self.stream), context);
        if outcome.is_pending() {
            return expire(
                self.stall.get_or_insert_with(|| Box::pin(sleep(self.patience))),
                context,
            );
        }
        outcome
    }

    /// Only bytes that leave are progress: a flush of nothing succeeds at once.
    fn note_progress(&mut self, outcome: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        if outcome.is_ready() {
            self.stall = None;
        }
        outcome
    }
}

fn expire<T>(timer: &mut Timer, context: &mut Context) -> Poll<io::Result<T>> {
    timer.as_mut().poll(context).map(|()| Err(io::ErrorKind::TimedOut.into()))
}

impl AsyncRead for Impatient {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let outcome = Pin::new(&mut self.stream).poll_read(context, buffer);
        if let Some((missing, timer)) = &mut self.greeting {
            *missing = missing.saturating_sub(buffer.filled().len() - before);
            if *missing == 0 {
                self.greeting = None;
            } else if outcome.is_pending() {
                return expire(timer, context);
            }
        }
        outcome
    }
}

impl AsyncWrite for Impatient {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        parts: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let outcome =
            self.write(context, |stream, context| stream.poll_write_vectored(context, parts));
        self.note_progress(outcome)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.write(context, |stream, context| stream.poll_flush(context))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.write(context, |stream, context| stream.poll_shutdown(context))
    }
}
