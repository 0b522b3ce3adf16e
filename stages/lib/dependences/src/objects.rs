//! Notes the variables that recorded pointers lead into.

use whybroke_schemas::trace::objects::Object;

use crate::machine::Machine;

/// Past so many, the pointers of a run are no longer placed.
const OBJECT_LIMIT: usize = 1 << 21;

impl<'p> Machine<'_, 'p> {
    /// The start, the size and the name of the variable that a pointer leads into. In a frame, the
    /// name may be empty.
    #[inline]
    pub(crate) fn variable_at(&self, pointer: u64) -> Option<(u64, u64, &'p str)> {
        let local = || {
            let (top, variables) = self.variables_at(pointer)?;
            let start = |offset| top.wrapping_add(8).wrapping_add_signed(offset);
            let mut holding =
                variables.iter().filter(|it| pointer.wrapping_sub(start(it.offset)) < it.size);
            Some(match (holding.next(), holding.next()) {
                (Some(only), None) => (start(only.offset), only.size, &only.name[..]),
                // It must not pass for a variable that an earlier call had there.
                _ => (pointer, 1, ""),
            })
        };
        let global = || {
            self.programs.iter().zip(&self.space.bases).find_map(|(program, &base)| {
                let (offset, size, name) = program.global_at(pointer.wrapping_sub(base))?;
                Some((base + offset, size, name))
            })
        };
        local().or_else(global)
    }

    #[inline]
    pub fn note_pointer(&mut self, pointer: u64) {
        // The variable of a call that has returned has lost its name.
        let dangling = || self.is_on_stack(pointer).then_some((pointer, 1, ""));
        let Some((address, size, name)) = self.variable_at(pointer).or_else(dangling) else {
            return;
        };
        // Two variables that take turns at the stack's addresses must be noted at each turn.
        let home = (address.saturating_add(size), name.as_ptr().addr());
        if self.space.homes.get(&address) != Some(&home) {
            self.note_object(address, size, Some(name.into()));
            self.space.homes.insert(address, home);
        }
    }

    pub(crate) fn note_object(&mut self, address: u64, size: u64, variable: Option<Box<str>>) {
        let (homes, end) = (&mut self.space.homes, address.saturating_add(size));
        while let Some((&start, _)) = homes.range(..end).next_back().filter(|it| it.1.0 > address) {
            homes.remove(&start);
        }
        let (stream, since) = (self.thread.position.stream, self.graph.latest());
        let objects = &mut self.resources.objects;
        if objects.len() < OBJECT_LIMIT {
            objects.push(Object { stream, address, size, since, variable });
        } else if objects.len() == OBJECT_LIMIT {
            objects.push(Object {
                stream,
                address: 0,
                size: u64::MAX,
                since,
                variable: Some("".into()),
            });
        }
    }
}
