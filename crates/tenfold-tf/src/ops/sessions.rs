//! What a session keeps besides variables and tables: mutexes, and tensors that outlive a call.

use std::sync::atomic::{AtomicU64, Ordering};

use tenfold_ir::TypeKind;

use super::prelude::*;
use super::variant::{self, Kind};

family![
    MutexV2,
    MutexLock,
    ConsumeMutexLock,
    DestroyResourceOp,
    GetSessionHandle,
    GetSessionHandleV2,
    GetSessionTensor,
    DeleteSessionTensor,
];

host_op! {
    /// A mutex. It is never held, since calls that write variables take turns anyway.
    Pure "tf.MutexV2" MutexV2() { container: Name = "".into(), shared_name: Name = "".into() }
        -> resource
}

impl HostRules for MutexV2 {
    fn infer(&self) -> Result<Type> {
        Ok(Type::ranked(&[], Type::new(TypeKind::Resource(Vec::new()))))
    }

    fn run(&self, host: &Host) -> Result<Tensor> {
        let name = format!("mutex {}/{}", self.container, self.shared_name).into_bytes();
        host.resources.get_or_make(&name, || Ok(()))?;
        Ok(Tensor::from_strings(&[], vec![name])?)
    }
}

host_op! {
    /// Begins a critical section.
    Pure "tf.MutexLock" MutexLock(mutex: Resource) -> mutex_lock
}

impl HostRules for MutexLock {
    fn infer(&self) -> Result<Type> {
        Ok(variant::scalar_type())
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        variant::scalar(Kind::Optional, [])
    }
}

host_op! {
    /// Ends a critical section.
    Pure "tf.ConsumeMutexLock" ConsumeMutexLock(mutex_lock: Variant)
}

impl HostRules for ConsumeMutexLock {
    fn infer(&self) -> Result<()> {
        Ok(())
    }

    fn run(&self, _: &Host) -> Result<()> {
        Ok(())
    }
}

host_op! {
    /// Frees a table, or another resource of the host.
    Effectful "tf.DestroyResourceOp" DestroyResourceOp(resource: Resource)
        { ignore_lookup_error: bool = true }
}

impl HostRules for DestroyResourceOp {
    fn infer(&self) -> Result<()> {
        Ok(())
    }

    fn run(&self, host: &Host) -> Result<()> {
        let name = name_in(&self.resource)?;
        let existed = host.resources.discard(name);
        let name = String::from_utf8_lossy(name);
        ensure!(existed || self.ignore_lookup_error, "uses '{name}', which does not exist");
        Ok(())
    }
}

host_op! {
    /// Keeps `value` until it is deleted, and gives the name by which later calls find it.
    Effectful "tf.GetSessionHandle" GetSessionHandle(value: Tensor) -> handle
}

impl HostRules for GetSessionHandle {
    fn infer(&self) -> Result<Type> {
        Ok(Type::ranked(&[], DType::String))
    }

    fn run(&self, host: &Host) -> Result<Tensor> {
        keep(host, &self.value)
    }
}

host_op! {
    /// Like `tf.GetSessionHandle`, with the name in a resource handle.
    Effectful "tf.GetSessionHandleV2" GetSessionHandleV2(value: Tensor) -> handle
}

impl HostRules for GetSessionHandleV2 {
    fn infer(&self) -> Result<Type> {
        Ok(Type::ranked(&[], Type::new(TypeKind::Resource(Vec::new()))))
    }

    fn run(&self, host: &Host) -> Result<Tensor> {
        keep(host, &self.value)
    }
}

/// Keeps `value` under a new name, and gives that.
fn keep(host: &Host, value: &Operand) -> Result<Tensor> {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    let name = format!("tensor;{};CPU:0", COUNT.fetch_add(1, Ordering::Relaxed)).into_bytes();
    host.resources.get_or_make(&name, || value.data().cloned())?;
    Ok(Tensor::from_strings(&[], vec![name])?)
}

host_op! {
    /// The tensor that is kept under `handle`.
    Effectful "tf.GetSessionTensor" GetSessionTensor(handle: Text)
        { dtype: DType => derived::element } -> value
}

impl HostRules for GetSessionTensor {
    fn infer(&self) -> Result<Type> {
        Ok(Type::unranked(self.dtype))
    }

    fn run(&self, host: &Host) -> Result<Tensor> {
        Ok(Tensor::clone(&*host.resources.get::<Tensor>(name_in(&self.handle)?)?))
    }
}

host_op! {
    /// Frees the tensor that is kept under `handle`.
    Effectful "tf.DeleteSessionTensor" DeleteSessionTensor(handle: Text)
}

impl HostRules for DeleteSessionTensor {
    fn infer(&self) -> Result<()> {
        Ok(())
    }

    fn run(&self, host: &Host) -> Result<()> {
        // The caller gives the name, which must not be that of a table.
        let name = name_in(&self.handle)?;
        host.resources.get::<Tensor>(name)?;
        host.resources.discard(name);
        Ok(())
    }
}

fn name_in(handle: &Operand) -> Result<&[u8]> {
    match handle.strings()? {
        [name] => Ok(name),
        names => Err(error!("needs one handle, but got {}", names.len())),
    }
}
