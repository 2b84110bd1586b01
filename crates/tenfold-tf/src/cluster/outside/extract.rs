//! Moves the marked ops of a cluster to a launch that runs beside it.
//!
//! Each run of marked ops gets a channel each way. A branch or loop that holds one is mirrored on
//! the host, and is sent each choice that the device makes.
//!
//! Before:  cluster { %a = A()  %b = B(%a) {marked}  C(%b) }
//!
//! After:   parallel_execute(
//!            launch { %a = _XlaRecvAtHost()  %b = B(%a)  _XlaSendFromHost(%b) },
//!            cluster { %a = A()  %b = _XlaHostComputeMlir(%a)  C(%b) })

use rustc_hash::FxHashSet;
use tenfold_ir::{
    Attributes, Block, DType, Declared, Location, Module, Name, Op, OpName, Position, Region,
    Result, Type, Value, ValueMap, Values, error,
};

use super::{
    HOST_COMPUTE, PROGRAM_KEY, RECEIVE_AT_HOST, SEND_FROM_HOST, SEND_TO_HOST, is_marked, on_host,
    unmark,
};
use crate::cluster::formation::DEVICE_TYPE;
use crate::cluster::regions::{
    ancestors, body, contents, every, inputs, is_defined_in, make, text,
};
use crate::device::ops::{Cluster, Launch, ParallelExecute, Return};
use crate::ops::{CaseRegion, IfRegion, WhileRegion, Yield};

pub(in crate::cluster) fn extract_outside_compilation(module: &mut Module) -> Result<()> {
    let mut channels = 0;
    for cluster in every::<Cluster>(module) {
        if !holds_marked(module, cluster) {
            continue;
        }
        let location = module.location(cluster).clone();
        let (region, host) = module.create_body(&[]);
        let (name, ty) = (OpName::unknown(PROGRAM_KEY), Type::ranked(&[3], DType::String));
        let key =
            make(module, name, &[], &[ty], Attributes::new(), (Position::End(host), &location));
        let (program, device) = (module.results(key)[0], body(module, cluster).0);
        let mut splitter = Splitter { module, cluster, program, channels, location };
        splitter.split(device, host)?;
        channels = splitter.channels;
        splitter.run_beside(region, host);
    }
    Ok(())
}

fn holds_marked(module: &Module, op: Op) -> bool {
    module.walk(op).into_iter().skip(1).any(|inner| is_marked(module, inner))
}

struct Splitter<'m> {
    module: &'m mut Module,
    cluster: Op,
    /// The key of the compiled program.
    program: Value,
    /// How many the module has so far.
    channels: usize,
    location: Location,
}

impl Splitter<'_> {
    /// Moves the marked ops of `device`, at any depth, to the end of `host`.
    fn split(&mut self, device: Block, host: Block) -> Result<()> {
        let ops = contents(self.module, device);
        let marks: Vec<(Op, bool)> =
            ops.iter().map(|&op| (op, is_marked(self.module, op))).collect();
        for run in marks.chunk_by(|a, b| a.1 && b.1) {
            match *run {
                [(op, false)] if holds_marked(self.module, op) => self.mirror(op, host)?,
                [(_, false)] => {}
                _ => self.move_run(&Vec::from_iter(run.iter().map(|&(op, _)| op)), host),
            }
        }
        Ok(())
    }

    fn move_run(&mut self, run: &[Op], host: Block) {
        let (module, cluster) = (&*self.module, self.cluster);
        let made: Vec<Value> = run.iter().flat_map(|&op| module.results(op)).copied().collect();
        let mut seen = FxHashSet::from_iter(made.iter().copied());
        let mut sent: Vec<Value> = run.iter().flat_map(|&op| inputs(module, op)).collect();
        sent.retain(|&value| is_defined_in(module, value, cluster) && seen.insert(value));
        // An op that will move later takes the value on the host.
        let is_on_device = |module: &Module, user| {
            !ancestors(module, user).take_while(|&op| op != cluster).any(|op| is_marked(module, op))
        };
        let mut returned = made;
        returned.retain(|&it| module.uses(it).iter().any(|user| is_on_device(module, user.op)));

        self.location = module.location(run[0]).clone();
        let channel = self.channel("host_compute");
        let [there, back] = ["args", "retvals"].map(|way| Name::from(format!("{channel}_{way}")));
        let attributes = Attributes::new()
            .with("send_key", there.clone())
            .with("recv_key", back.clone())
            .with("host_mlir_module", Name::default());
        let types: Vec<Type> = self.module.types(&returned);
        let place = Position::Before(run[0]);
        let arrived = self.add(HOST_COMPUTE, &sent, &types, attributes, place);
        for (&old, &new) in returned.iter().zip(&arrived) {
            for user in self.module.uses(old).to_vec() {
                if is_on_device(self.module, user.op) {
                    self.module.set_operand(user.op, user.operand as usize, new);
                }
            }
        }

        let mut map = ValueMap::default();
        map.insert_all(&sent, &self.receive(&sent, there, host));
        for &op in run {
            self.module.insert(op, Position::End(host));
            for inner in self.module.walk(op) {
                self.module.set_operands(inner, &map.get_all(self.module.operands(inner)));
            }
            unmark(self.module, op);
        }
        returned.push(self.program);
        self.add(SEND_FROM_HOST, &returned, &[], self.at_host(back), Position::End(host));
    }

    /// Gives the host a branch or loop without results that takes the same way as `op`.
    fn mirror(&mut self, op: Op, host: Block) -> Result<()> {
        let module = &*self.module;
        let is_loop = module.is::<WhileRegion>(op);
        if !(is_loop || module.is::<IfRegion>(op) || module.is::<CaseRegion>(op)) {
            let error = error!("{} holds an op that must run on the host", module.name(op));
            return Err(error.help("mark it as a whole").at(module.location(op)));
        }
        let (blocks, location) =
            (Vec::from_iter(module.child_blocks(op)), module.location(op).clone());
        let choice = if is_loop { None } else { Some(self.send_choice(op, "if_predicate", host)) };
        let mut regions = Vec::new();
        for (index, device) in blocks.into_iter().enumerate() {
            let (region, block) = self.module.create_body(&[]);
            regions.push(region);
            self.split(device, block)?;
            let end = self.module.last_op(device).filter(|_| is_loop && index == 0);
            let goes_on =
                Values::from_iter(end.map(|it| self.send_choice(it, "while_condition", block)));
            let at = (Position::End(block), &location);
            make(self.module, Yield::def(), &goes_on, &[], Attributes::new(), at);
        }
        self.module.attributes_mut(op).set("is_stateless", false);
        let (name, attributes) =
            (self.module.op_name(op).clone(), self.module.attributes(op).clone());
        let twin =
            self.module.create_op(name, choice.as_slice(), &[], attributes, &regions, location);
        self.module.insert(twin, Position::End(host));
        Ok(())
    }

    /// Sends the first operand of `user` to the end of `host`.
    fn send_choice(&mut self, user: Op, kind: &str, host: Block) -> Value {
        self.location = self.module.location(user).clone();
        let (choice, key) = ([self.module.operands(user)[0]], self.channel(kind));
        let attributes = Attributes::new().with("key", key.clone());
        self.add(SEND_TO_HOST, &choice, &[], attributes, Position::Before(user));
        self.receive(&choice, key, host)[0]
    }

    fn receive(&mut self, like: &[Value], key: Name, host: Block) -> Values {
        let types: Vec<Type> = self.module.types(like);
        self.add(RECEIVE_AT_HOST, &[self.program], &types, self.at_host(key), Position::End(host))
    }

    fn at_host(&self, key: Name) -> Attributes {
        let device_type = text(self.module, self.cluster, DEVICE_TYPE).unwrap_or("TPU".into());
        Attributes::new()
            .with("key", key)
            .with("device_ordinal", 0_i64)
            .with("device_type", device_type)
    }

    fn channel(&mut self, kind: &str) -> Name {
        self.channels += 1;
        format!("{kind}_channel_{}", self.channels - 1).into()
    }

    fn add(
        &mut self,
        name: &str,
        operands: &[Value],
        types: &[Type],
        attributes: Attributes,
        position: Position,
    ) -> Values {
        let at = (position, &self.location);
        let op = make(self.module, OpName::unknown(name), operands, types, attributes, at);
        self.module.results(op).into()
    }

    /// Puts the cluster, and a launch of the region `hosted`, into a `tf_device.parallel_execute`.
    fn run_beside(self, hosted: Region, host: Block) {
        let Splitter { module, cluster, .. } = self;
        let location = module.location(cluster).clone();
        let end = |module: &mut Module, block, values: &[Value]| {
            let at = (Position::End(block), &location);
            make(module, Return::def(), values, &[], Attributes::new(), at);
        };
        end(module, host, &[]);
        let (name, attributes) = (Launch::def().into(), on_host(module));
        let launch = module.create_op(name, &[], &[], attributes, &[hosted], location.clone());
        let [(first, beside), (second, device)] = [(); 2].map(|()| module.create_body(&[]));
        let results = Values::from(module.results(cluster));
        let (name, types) = (ParallelExecute::def().into(), module.types::<Vec<_>>(&results));
        let both = module.create_op(
            name,
            &[],
            &types,
            Attributes::new(),
            &[first, second],
            location.clone(),
        );
        module.insert(both, Position::Before(cluster));
        for (index, &result) in results.iter().enumerate() {
            module.replace_uses(result, module.results(both)[index]);
        }
        module.insert(launch, Position::End(beside));
        end(module, beside, &[]);
        module.insert(cluster, Position::End(device));
        end(module, device, &results);
    }
}
