//! Turns addresses into values that compare across runs.

use rustc_hash::FxHashMap;
use whybroke_schemas::plan::Plan;
use whybroke_schemas::points::Value;

/// Past this many, all are forgotten, and get new numbers when they are seen again.
const REMEMBERED: usize = 1 << 18;

/// A module of the plan, by index, and the address at which a process has it.
pub(crate) type Base = (usize, u64);

#[derive(Default)]
pub(crate) struct Pointers {
    pub bases: Vec<Base>,
    seen: FxHashMap<u64, Value>,
    numbered: u64,
}

impl Pointers {
    #[inline]
    pub(crate) fn name(&mut self, plan: &Plan, address: u64) -> Value {
        match self.seen.get(&address) {
            Some(known) => known.clone(),
            None => self.first_sight(plan, address),
        }
    }

    fn first_sight(&mut self, plan: &Plan, address: u64) -> Value {
        let symbol = |&(module, base): &Base| {
            let symbols = &plan.modules[module].symbols;
            let index =
                symbols.binary_search_by_key(&address.checked_sub(base)?, |it| it.0).ok()?;
            Some(Value::Symbol(symbols[index].1.as_str().into()))
        };
        let known =
            if address == 0 { Some(Value::Null) } else { self.bases.iter().find_map(symbol) };
        let value = known.unwrap_or_else(|| {
            self.numbered += 1;
            Value::Address(self.numbered)
        });
        if self.seen.len() == REMEMBERED {
            self.seen.clear();
        }
        self.seen.insert(address, value.clone());
        value
    }
}
