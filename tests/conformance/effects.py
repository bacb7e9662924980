"""Seeded random programs that reach tensors in the rarer ways, and that print."""

import numpy as np
from tests.conformance import terms as t
from tests.conformance.spellings import Spelled
from tests.conformance.terms import GROUP, THREADS, Term, binary, call, cast

from tensel.testing import reference as ref

LINE = ref.sample(GROUP + 4, "int32")
"""`args.line`, a buffer of scalars."""
BATCHES = ref.sample((3, 1, 2, 4), "int32")
"""`args.batches`."""


class Effects(Spelled):
    """Each thread has one element of `args.dst`, and prints lines that begin with its id.

    Only the threads whose values are specified do either: the kernel has those as `known`.
    """

    def __init__(self, seed):
        super().__init__(seed)
        self.adds = self.chance(0.4)
        self.stored = t.variable("stored", "float32" if self.adds else self.pick(["int8", "int32"]))
        self.printed = [[] for _ in range(THREADS)]

    def forms(self, lanes):
        return [*super().forms(lanes), self.of_line]

    def statement(self, depth):
        if self.returns or self.chance(0.7):
            return super().statement(depth)
        self.may_count = False
        return self.pick([self.write, self.report, self.checked, self.of_batch])()

    def top_statement(self):
        return self.copied() if self.chance(0.2) else self.statement(2)

    def of_line(self, lanes, depth):
        at = cast(self.index(GROUP, depth), "int32")
        form = self.pick(["Read(({}) + 2)", "GetPtr(2)[{}]", "GetPtr()[({}) + 2]"])
        text = f"args.line.{form.format(at.text)}"
        return self.resized(call(text, lambda i: LINE[i + 2], [at], "int32"), lanes)

    def of_batch(self):
        """The batch's variable changes after `SetBatchRef`."""
        batch, x, name = self.index(3, 1), self.index(2, 1), self.name("b")
        text = (
            f"int {name} = 0; args.batches.SetBatchRef({name}); {name} = {batch.text}; "
            f"int {name}_read = args.batches.Read({x.text}, 0, 0).y;"
        )
        read = call(f"{name}_read", lambda b, x: BATCHES[b, 0, x, 1], [batch, x], "int32")
        return t.block([Term(text, lambda _: None), self.mixed_in([read])])

    def copied(self):
        """The group copies part of the line to local memory."""
        self.may_count = False
        rows, start, at = self.name("rows"), self.random.randrange(5), self.index(GROUP, 1)
        text = (
            f"__local int {rows}[{GROUP}]; event_t done = "
            f"async_work_group_copy({rows}, args.line.GetPtr() + {start}, {GROUP}, 0); "
            "wait_group_events(1, &done);"
        )
        read = call(f"{rows}[{at.text}]", lambda i: LINE[i + start], [at], "int32")
        return t.block([Term(text, lambda _: None), self.mixed_in([read])])

    def write(self):
        value = cast(self.value_for(self.stored, 2), self.stored.dtype)
        if self.adds:
            total = binary("+", self.stored, value)
            text = f"if (known) args.dst.AtomicAdd({value.text}, GLOBAL_ID_0);"
            return Term(text, lambda m: m.store(self.stored, total.run(m)))
        place = "GLOBAL_ID_0 / 4, 0, , GLOBAL_ID_0 % 4"
        text = f"if (known) args.dst.WritePerChannel({value.text}, {place});"
        return Term(text, lambda m: m.store(self.stored, value.run(m)))

    def report(self):
        value = cast(self.integer(1, 2), "int32")

        def run(machine):
            values = value.run(machine)
            for thread in np.flatnonzero(machine.active):
                self.printed[thread].append(f"{self.seed} {thread} {values[thread, 0]}")

        return Term(f'if (known) printf("{self.seed} %d %d\\n", GLOBAL_ID_0, {value.text});', run)

    def checked(self):
        """An assertion that holds only where its branch is taken."""
        condition = self.condition(1)
        text = f"if ({condition.text}) assert(!known || ({condition.text}));"
        return Term(text, condition.run)
