//! Ops with which one process finds its place, and talks to the host or to another process.

use tenfold_ir::{
    Attribute, DType, DeclaredTypes, Name, Operand, Result, Tensor, Type, TypeKind, Types,
};
use tenfold_ir::{bail, ensure, family, smallvec};

use crate::attributes::{ChannelHandle, Pairs};
use crate::interpreter::grid::{Ids, Route};
use crate::interpreter::{Data, Datum, Known, Run, single};
use crate::rules::{Rules, Style, one, op};
use crate::typing;

family![ReplicaId, PartitionId, Infeed, Outfeed, Send, Recv, AsyncStart, AsyncDone];

op! {
    /// The replica that this process belongs to.
    Effectful "stablehlo.replica_id" ReplicaId() -> result
}

op! {
    /// The partition that this process belongs to.
    Effectful "stablehlo.partition_id" PartitionId() -> result
}

macro_rules! id_rules {
    ($($view:ident $field:ident),*) => {
        $(impl Rules for $view {
            fn infer(&self) -> Result<Types> {
                one(Type::ranked(&[], DType::U32))
            }

            fn evaluate(&self, run: &Run) -> Result<Data> {
                single(Tensor::scalar(run.process().$field as u32))
            }
        })*
    };
}

id_rules!(ReplicaId replica, PartitionId partition);

/// The types of the tensors that an op receives; a token must follow them.
fn received_types(declared: &DeclaredTypes) -> Result<&[Type]> {
    match declared.split_last() {
        Some((last, rest))
            if *last.kind() == TypeKind::Token && rest.iter().all(Type::is_tensor) =>
        {
            Ok(rest)
        }
        _ => bail!("needs tensors and then a token as results, but got {:?}", &declared[..]),
    }
}

fn with_token(tensors: impl IntoIterator<Item = impl Into<Datum>>) -> Result<Data> {
    Ok(tensors.into_iter().map(Into::into).chain([Datum::Token]).collect())
}

op! {
    /// Takes the next tensors that the host has queued.
    Effectful "stablehlo.infeed" Infeed(token: Token)
        { infeed_config: Option<Name>, layout: Option<Attribute> } -> [results]
}

impl Rules for Infeed {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        received_types(&self.declared).map(|_| self.declared.all())
    }

    fn evaluate(&self, run: &Run) -> Result<Data> {
        with_token(run.process().receive(Route::Infeed, received_types(&self.declared)?)?)
    }
}

op! {
    /// Hands tensors to the host, which drops them.
    Effectful "stablehlo.outfeed" Outfeed(inputs: [Tensor], token: Token)
        { outfeed_config: Option<Name> } -> result
}

impl Rules for Outfeed {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        one(self.token.ty.clone())
    }

    fn evaluate(&self, _: &Run) -> Result<Data> {
        Ok(smallvec![Datum::Token])
    }
}

const BETWEEN_DEVICES: i64 = 1;
const TO_HOST: i64 = 2;
const FROM_HOST: i64 = 3;

fn expect_channel(channel: &ChannelHandle, is_host_transfer: bool, host_kind: i64) -> Result<()> {
    let (expected, found) =
        (if is_host_transfer { host_kind } else { BETWEEN_DEVICES }, channel.kind);
    ensure!(
        found == expected,
        "needs a channel of type {expected} for this kind of transfer, but got {found}"
    );
    Ok(())
}

op! {
    /// Puts tensors into a channel, without waiting.
    Effectful "stablehlo.send" Send(inputs: [Tensor], token: Token) {
        channel_handle: ChannelHandle,
        is_host_transfer: bool = false,
        source_target_pairs: Option<Pairs>,
    } -> result
}

impl Rules for Send {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        expect_channel(&self.channel_handle, self.is_host_transfer, TO_HOST)?;
        one(self.token.ty.clone())
    }

    fn evaluate(&self, run: &Run) -> Result<Data> {
        let (process, channel) = (run.process(), self.channel_handle.handle);
        let route = match self.source_target_pairs.as_ref().filter(|pairs| !pairs.0.is_empty()) {
            Some(pairs) => process
                .partners(Ids::Processes, pairs)?
                .1
                .map(|target| Route::Channel(channel, Some(target))),
            None => Some(Route::Channel(channel, None)),
        };
        if let Some(route) = route {
            process.send(route, self.inputs.data()?);
        }
        Ok(smallvec![Datum::Token])
    }
}

op! {
    /// Waits for tensors from a channel. A process that is no pair's target gets zeros.
    Effectful "stablehlo.recv" Recv(token: Token) {
        channel_handle: ChannelHandle,
        is_host_transfer: bool = false,
        source_target_pairs: Option<Pairs>,
    } -> [results]
}

impl Rules for Recv {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        expect_channel(&self.channel_handle, self.is_host_transfer, FROM_HOST)?;
        received_types(&self.declared).map(|_| self.declared.all())
    }

    fn evaluate(&self, run: &Run) -> Result<Data> {
        let (process, types) = (run.process(), received_types(&self.declared)?);
        let pairs = self.source_target_pairs.as_ref().filter(|pairs| !pairs.0.is_empty());
        if let Some(pairs) = pairs
            && process.partners(Ids::Processes, pairs)?.0.is_none()
        {
            let zeros = |ty: &Type| {
                Ok(Tensor::full(ty.storage().unwrap_or(DType::String), &ty.static_dims()?, 0)?)
            };
            return with_token(types.iter().map(zeros).collect::<Result<Vec<_>>>()?);
        }
        let route = Route::Channel(self.channel_handle.handle, pairs.map(|_| process.index()));
        with_token(process.receive(route, types)?)
    }
}

op! {
    /// Starts `body` on the operands, and gives futures of what it returns.
    Effectful "stablehlo.async_start" AsyncStart(operands: [Any]) regions(body) -> [results]
}

impl Rules for AsyncStart {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        typing::expect_body(
            "body",
            &self.body,
            &typing::types(&self.operands),
            &self.body.results,
        )?;
        Ok(self.body.results.iter().map(future_of).collect())
    }

    fn evaluate(&self, run: &Run) -> Result<Data> {
        let results = run.body(&self.body, run.operands.into())?;
        Ok(results.into_iter().map(|result| Datum::Tuple([result].into())).collect())
    }
}

fn future_of(ty: &Type) -> Type {
    Type::new(TypeKind::Opaque(format!("!stablehlo.future<{ty}>").into()))
}

op! {
    /// Waits for a future.
    Effectful "stablehlo.async_done" AsyncDone(operand: Any) -> result
}

impl Rules for AsyncDone {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        let (Operand { ty, .. }, result) = (&self.operand, self.declared.one()?);
        ensure!(*ty == future_of(result), "needs a {}, but got {ty}", future_of(result));
        one(result.clone())
    }

    fn evaluate(&self, run: &Run) -> Result<Data> {
        let [Datum::Tuple(finished)] = run.operands else { bail!("expected a future") };
        Ok(finished[..].into())
    }
}
