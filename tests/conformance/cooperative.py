"""Seeded random programs whose threads pass values through local memory."""

import numpy as np
from tests.conformance import terms as t
from tests.conformance.generator import Generator
from tests.conformance.terms import GROUP, THREADS, Term, binary, cast, literal

LOCAL_ID = Term("LOCAL_ID_0", lambda _: np.arange(THREADS)[:, None] % GROUP, "int32")
FIRST_IN_GROUP = np.arange(THREADS) // GROUP * GROUP

FOLDS = {
    "reduce_add": lambda runs, _: runs.sum(1, keepdims=True),
    "reduce_min": lambda runs, _: runs.min(1, keepdims=True),
    "reduce_max": lambda runs, _: runs.max(1, keepdims=True),
    "scan_inclusive_add": lambda runs, _: runs.cumsum(1),
    "any": lambda runs, _: runs.any(1, keepdims=True),
    "all": lambda runs, _: runs.all(1, keepdims=True),
    "broadcast": lambda runs, lane: runs[:, [lane]],
    "shuffle_xor": lambda runs, lane: runs[:, np.arange(runs.shape[1]) ^ lane],
    "shuffle": lambda runs, lane: np.roll(runs, -lane, 1),
}
BY_LANE = {
    "broadcast": ", {}",
    "shuffle_xor": ", {}",
    "shuffle": ", (get_sub_group_local_id() + {}) % get_sub_group_size()",
}
ATOMICS = {"add": np.add, "sub": np.subtract, "min": np.minimum, "max": np.maximum}
ATOMICS |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}


def taken(machine, values, index):
    """For each thread, the value of the one in its group that `index` names."""
    source = FIRST_IN_GROUP + index[:, 0]
    machine.unknown(~machine.known[source, None])
    return values[source]


class Cooperative(Generator):
    """Puts barriers among the statements, wherever all threads of a group go the same way."""

    def top_statement(self):
        forms = [self.exchange, self.rounds, self.agreed_rounds, self.statement]
        return self.pick(forms)(2)

    def exchange(self, _):
        self.may_count = False
        var, cells = self.target(), f"cells{self.random.getrandbits(20)}"
        value = self.value_for(var, 2)
        neighbour = binary("%", binary("+", LOCAL_ID, literal(5)), literal(GROUP))
        index = self.pick([neighbour, self.index(GROUP, 1)])

        def run(machine):
            values = machine.settle(value.run(machine), var.dtype)
            machine.store(var, taken(machine, values, index.wide(machine)))

        return Term(
            f"{{ __local {t.type_name(var.dtype, var.lanes)} {cells}[{GROUP}]; "
            f"{cells}[LOCAL_ID_0] = {value.text}; LOCAL_MEM_BARRIER; "
            f"{var.text} = {cells}[{index.text}]; LOCAL_MEM_BARRIER; }}",
            run,
        )

    def rounds(self, depth, limit=None):
        def body(_):
            return t.block(self.random.sample([self.statement(1), self.exchange(0)], 2))

        return self.counted_loop(depth, body, limit)

    def agreed_rounds(self, depth):
        """As many as one thread of each group says."""
        self.may_count = False
        count = t.variable(f"count{self.random.getrandbits(20)}", "int32")
        value, speaker = cast(self.index(4, 1), "int32"), self.random.randrange(GROUP)

        def run(machine):
            chosen = np.full((THREADS, 1), speaker)
            machine.values[count] = taken(machine, value.run(machine), chosen)

        text = (
            f"__local int {count.text}; if (LOCAL_ID_0 == {speaker}) {count.text} = {value.text};"
        )
        return t.block([Term(f"{text} LOCAL_MEM_BARRIER;", run), self.rounds(depth, count)])


class Collective(Cooperative):
    """Passes values by subgroup operations and by atomics, in subgroups of `size`."""

    def __init__(self, seed, size):
        super().__init__(seed)
        self.size = size
        self.helpers.append(f"__attribute__((reqd_sub_group_size({size})))")

    def exchange(self, _):
        self.may_count = False
        return self.pick([self.folded, self.folded, self.tallied, self.swapped])()

    def folded(self):
        name, dtype = self.pick(list(FOLDS)), self.pick(["int32", "uint32"])
        value, lane = cast(self.integer(1, 2), dtype), self.random.randrange(self.size)

        def run(machine):
            runs = value.wide(machine).reshape(-1, self.size)
            machine.unknown(~machine.known.reshape(runs.shape).all(1).repeat(self.size)[:, None])
            result = np.broadcast_to(FOLDS[name](runs, lane), runs.shape)
            return machine.settle(result.reshape(-1, 1), dtype)

        text = f"sub_group_{name}({value.text}{BY_LANE.get(name, '').format(lane)})"
        return self.mixed_in([Term(text, run, dtype)])

    def swapped(self):
        """Each thread has a cell of its own, so that the order cannot matter."""
        first, guess, second = (cast(self.index(3, 1), "int32") for _ in range(3))
        cells = f"own{self.random.getrandbits(20)}"
        cell = f"{cells}[LOCAL_ID_0]"
        old, new = t.variable("was", "int32"), t.variable(cell, "int32")

        def run(machine):
            a, b, c = (term.run(machine) for term in (first, guess, second))
            machine.values |= {old: a, new: np.where(a == b, c, a)}

        text = (
            f"__local int {cells}[{GROUP}]; atomic_xchg(&{cell}, {first.text}); "
            f"int was = atomic_cmpxchg(&{cell}, {guess.text}, {second.text});"
        )
        return t.block([Term(text, run), self.mixed_in([old, new])])

    def tallied(self):
        name, dtype = self.pick(list(ATOMICS)), self.pick(["int32", "uint32"])
        value, index = cast(self.integer(1, 2), dtype), self.index(3, 1)
        cells = f"tally{self.random.getrandbits(20)}"
        total = t.variable(f"{cells}[LOCAL_ID_0 % 3]", dtype)

        def run(machine):
            values, at = value.wide(machine)[:, 0], index.wide(machine)[:, 0]
            machine.unknown(~machine.known.reshape(-1, GROUP).all(1).repeat(GROUP)[:, None])
            tally = np.full(THREADS, 7, np.int64)
            ATOMICS[name].at(tally, FIRST_IN_GROUP + at, values)
            own = tally[FIRST_IN_GROUP + np.arange(THREADS) % GROUP % 3]
            machine.values[total] = machine.settle(own[:, None], dtype)

        text = (
            f"__local {t.type_name(dtype, 1)} {cells}[3]; if (LOCAL_ID_0 < 3) {total.text} = 7; "
            f"LOCAL_MEM_BARRIER; atomic_{name}(&{cells}[{index.text}], {value.text}); "
            "LOCAL_MEM_BARRIER;"
        )
        done = Term("LOCAL_MEM_BARRIER;", lambda _: None)
        return t.block([Term(text, run), self.mixed_in([total]), done])
