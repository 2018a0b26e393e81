"""Random typed expressions, each written twice: in CQL with as few parentheses as it needs, and in SQLite's SQL."""
import dataclasses
import ipaddress

from . import database, packets

OR, AND, NOT, COMPARISON, BIT_OR, BIT_XOR, BIT_AND, SHIFT, SUM, PRODUCT, UNARY, ATOM = range(12)
BINDING = {'|': BIT_OR, '^': BIT_XOR, '&': BIT_AND, '<<': SHIFT, '>>': SHIFT, '+': SUM, '-': SUM, '*': PRODUCT,
           '/': PRODUCT, '%': PRODUCT}
COMPARISONS = ['=', '=', '!=', '<>', '<', '<=', '>', '>=']
LARGEST = 2**62  # no INT gets past this, because SQLite would turn to floats where pktql reports an overflow

PROTOCOLS = {'icmp': 1, 'tcp': 6, 'udp': 17, 'gre': 47, 'sctp': 132}
FLAG_BITS = {'fin': 1, 'syn': 2, 'rst': 4, 'psh': 8, 'ack': 16, 'urg': 32, 'ece': 64, 'cwr': 128}
ALIASES = {'src_ip': 'saddr', 'dst_ip': 'daddr', 'src_port': 'sport', 'dst_port': 'dport', 'proto': 'protocol',
           'len': 'bytes'}
LIKELY = {
    'len': [14, 60, 64, 100, 600, 1454], 'ip_len': [20, 40, 128, 1500, 65535], 'ip_version': [4, 6, 5],
    'ether_type': [0x0800, 0x86DD, 0x0806, 0x8847], 'vlan': packets.VLANS, 'proto': [1, 6, 17, 58, 132, 0],
    'ttl': packets.TTLS, 'dscp': packets.DSCPS, 'src_port': packets.PORTS, 'dst_port': packets.PORTS,
    'tcp_flags': packets.TCP_FLAGS, 'icmp_type': packets.ICMP_TYPES, 'icmp_code': packets.ICMP_CODES,
    'iface': ['eth0', 'Eth_1', 'eth_1', 'any', 'lab1', ''], 'direction': ['in', 'out'],
}
INTEGERS = [0, 1, 1, 2, 2, 3, 4, 7, 8, 10, 16, 64, 100, 255, 256, 1000, 65535, 65536, -1, -2, -100,
            2**31 - 1, 2**31, -2**31, 2**32 - 1, 2**32, 2**40 + 1]
DURATIONS = [('125ms', 0.125), ('500ms', 0.5), ('1s', 1.0), ('30 SECONDS', 30.0), ('5m', 300.0), ('1h', 3600.0)]


@dataclasses.dataclass(frozen=True)
class Expression:
    type: str
    cql: str
    sql: str
    binding: int = ATOM
    bound: float = 1  # on a number's magnitude
    constant: bool = False
    likely: tuple = ()  # values that are worth comparing it with

    def within(self, binding):
        """The CQL, for a place that binds so tightly."""
        return self.cql if self.binding >= binding else f'({self.cql})'


def combine(kind, cql, sql, parts, binding=ATOM, bound=1):
    return Expression(kind, cql, sql, binding, bound, all(part.constant for part in parts))


def null(kind):
    return Expression(kind, 'NULL', 'NULL', constant=True)


def quote(text):
    return "'" + text.replace("'", "''") + "'"


def column(name, spelling=None):
    bound = packets.LONGEST_FRAME if name == 'len' else 65535
    return Expression(database.COLUMNS[name], spelling or name, name, bound=bound, likely=tuple(LIKELY.get(name, ())))


def may_be_flags(expression):
    return expression.type == 'INT' and 'tcp_flags' in expression.cql.lower()


def binary(operator, left, right):
    """Arithmetic or bits, on INT, FLOAT and BOOL."""
    kind = 'FLOAT' if 'FLOAT' in (left.type, right.type) else 'INT'
    widest = max(left.bound, right.bound)
    if operator in ('+', '-', '|', '^', '&'):
        bound = 2 * widest + 1
    elif operator == '*':
        bound = left.bound * right.bound + widest
    elif operator in ('<<', '>>'):
        bound = left.bound * 2**min(right.bound, 8)
    else:
        bound = left.bound * (2**30 if right.type == 'FLOAT' else 1)
    sql = f'xor({left.sql}, {right.sql})' if operator == '^' else f'({left.sql} {operator} {right.sql})'
    binding = BINDING[operator]
    after = right.within(ATOM + 1 if operator == '^' else binding + 1)  # x ^ 2 is refused, as a slip for a power
    return combine(kind, f'{left.within(binding)} {operator} {after}', sql, [left, right], binding, bound)


def logical(word, parts):
    binding = AND if word == 'AND' else OR
    return combine('BOOL', f' {word} '.join(part.within(binding) for part in parts),
                   '(' + f' {word} '.join(part.sql for part in parts) + ')', parts, binding)


def negation(condition):
    return combine('BOOL', f'NOT {condition.within(NOT)}', f'(NOT {condition.sql})', [condition], NOT)


@dataclasses.dataclass
class Test:
    """The right-hand side of a comparison; `sql` has {0} for the left-hand side."""
    cql: str
    sql: str
    parts: list
    negated: bool = False

    def of(self, subject):
        sql = f'({"NOT " if self.negated else ""}({self.sql.format(subject.sql)}))'
        return combine('BOOL', f'{subject.within(COMPARISON + 1)} {self.cql}', sql, [subject] + self.parts, COMPARISON)

    def of_key(self, name):
        return self.of(Expression('BOOL', name, name))

    def of_either_end(self, name, ends):
        either = ' OR '.join(f'coalesce({self.sql.format(end)}, 0)' for end in ends)
        return Expression('BOOL', f'{name} {self.cql}', f'({"NOT " if self.negated else ""}({either}))', COMPARISON)


class Generator:
    """Makes expressions over `leaves`: a packet's columns, or a group's keys and aggregates."""

    def __init__(self, rng, leaves, per_packet=False):
        self.rng, self.pick = rng, rng.choice
        self.leaves = leaves
        self.per_packet = per_packet  # `host`, `port` and bare protocol names are conditions here
        self.grouped_ends = []  # those of `host` and `port` that are a group's key

    def chance(self, probability):
        return self.rng.random() < probability

    def any_type(self):
        kind = self.pick(self.leaves).type
        return self.pick([kind] * 8 + ['INT', 'FLOAT', 'BOOL', 'PREFIX' if kind == 'IP' else 'TEXT'])

    def make(self, kind, depth, largest=LARGEST):
        while True:
            made = self.attempt(kind, depth)
            if made.bound <= largest:
                return made

    def varying(self, depth):
        """Of any type, and not a constant, which could be taken for an ordinal."""
        while True:
            made = self.make(self.any_type(), depth)
            if not made.constant:
                return made

    def attempt(self, kind, depth):
        if depth <= 0 or self.chance(0.2):
            leaves = [leaf for leaf in self.leaves if leaf.type == kind]
            return self.pick(leaves) if leaves and self.chance(0.9) else self.literal(kind)
        if self.chance(0.15) or kind in ('IP', 'MAC'):
            return self.pick([self.case, self.case, self.coalesce])(kind, depth - 1)
        makers = {'INT': self.integer, 'FLOAT': self.real, 'BOOL': self.boolean, 'TEXT': self.text, 'TIME': self.time,
                  'PREFIX': self.network}
        return makers[kind](depth - 1)

    def number(self, value):
        text = hex(value) if value >= 0 and self.chance(0.15) else str(value)
        return Expression('INT', text, f'({value})', UNARY if value < 0 else ATOM, abs(value), True)

    def address(self):
        return self.pick(packets.ADDRESSES[self.pick([4, 6])])

    def literal(self, kind, likely=()):
        if kind == 'INT':
            return self.number(self.pick(likely if likely and self.chance(0.85) else INTEGERS))
        if kind == 'FLOAT':  # fractions of a power of two, so that their sums do not depend on the order
            text = self.pick(['0.0', '0.125', '0.5', '1.0', '2.25', '30.0', '64.0', '1e3', '3600.0'])
            return Expression(kind, text, text, bound=float(text) + 1, constant=True)
        if kind == 'BOOL':
            cql = sql = self.pick(['TRUE', 'FALSE'])
        elif kind == 'TEXT':
            cql = sql = quote(self.pick(likely or ['a', 'B', "it's", '', '=1+1', 'é "x", \\y', '64']))
        elif kind == 'TIME':
            sql = packets.START + self.rng.randrange(40) * packets.SECOND // 4
            cql = f"CAST('{database.time_text(sql)}' AS TIME)"
        elif kind == 'MAC':
            sql = self.pick(packets.MACS)
            cql = database.printed(kind, sql)
        elif kind == 'IP':
            address = self.address()
            cql, sql = str(address), quote(database.address_bits(address))
        else:
            address = self.address()
            length = self.pick([0, 8, 9, 23, 24, 31, 32] + ([33, 64, 65, 96, 127, 128] if address.version == 6 else []))
            cql = str(ipaddress.ip_network((address, length), strict=False))
            sql = quote(database.address_bits(address, length))
        return Expression(kind, cql, str(sql), constant=True)

    def case(self, kind, depth):
        subject = self.varying(depth) if self.chance(0.3) else None
        tests = [self.partner(subject, 0) if subject else self.condition(depth) for _ in range(self.pick([1, 1, 2, 3]))]
        results = [self.make(kind, depth) for _ in tests]
        otherwise = self.pick([[], [null(kind)], [self.make(kind, depth)], [self.make(kind, 0)]])

        def render(language):
            words = ['CASE'] + ([getattr(subject, language)] if subject else [])
            for test, result in zip(tests, results):
                words += ['WHEN', getattr(test, language), 'THEN', getattr(result, language)]
            return ' '.join(words + [f'ELSE {getattr(result, language)}' for result in otherwise] + ['END'])

        return combine(kind, render('cql'), render('sql'), tests + results + otherwise + ([subject] if subject else []),
                       bound=max(result.bound for result in results + otherwise))

    def coalesce(self, kind, depth):
        parts = [self.make(kind, depth) for _ in range(self.pick([1, 1, 2]))] + [self.make(kind, 0)]
        return combine(kind, f'COALESCE({", ".join(part.cql for part in parts)})',
                       f'coalesce({", ".join(part.sql for part in parts)})', parts,
                       bound=max(part.bound for part in parts))

    def operand(self, depth):
        return self.literal('INT') if self.chance(0.3) else self.make('BOOL' if self.chance(0.08) else 'INT', depth)

    def mask(self):
        """Names of flags, as they stand beside tcp_flags."""
        names = self.rng.sample(list(FLAG_BITS), self.pick([1, 1, 2, 3]))
        bits = sum(FLAG_BITS[name] for name in names)
        return Expression('INT', '|'.join(names), str(bits), BIT_OR if names[1:] else ATOM, bits, True)

    def arithmetic(self, operator, depth):
        operands = [self.operand(depth), self.operand(depth)]
        if operator in '+-&|^' and any(map(may_be_flags, operands)):
            return binary(operator, next(filter(may_be_flags, operands)), self.beside_flags(*operands))
        if operator == '&':  # it refuses a BOOL beside a number, as a slip for AND
            operands = [self.cast(part, 'INT', 'CAST({} AS INTEGER)', 1) if part.type == 'BOOL' else part
                        for part in operands]
        return binary(operator, *operands)

    def beside_flags(self, *operands):
        """There a flag's name is a bit, and any other BOOL is refused. Only tcp_flags itself is surely such a place."""
        subject = next(filter(may_be_flags, operands))
        return self.mask() if subject.cql.lower() == 'tcp_flags' else self.number(self.pick([0, 2, 0x10, 0x12, 0x100]))

    def unary(self, kind, depth):
        inner = self.make(kind, depth)
        name = self.pick(['-', 'ABS', 'ROUND'] + (['~'] if kind == 'INT' else []))
        if name in '-~':
            return combine(kind, name + inner.within(ATOM), f'({name} {inner.sql})', [inner], UNARY, inner.bound + 1)
        sql = inner.sql if (name, kind) == ('ROUND', 'INT') else f'{name}({inner.sql})'
        return combine(kind, f'{name}({inner.cql})', sql, [inner], bound=inner.bound + 1)

    def cast(self, inner, kind, sql, bound=1):
        return combine(kind, f'CAST({inner.cql} AS {kind})', sql.format(inner.sql), [inner], bound=bound)

    def integer(self, depth):
        form = self.rng.random()
        if form < 0.65:
            return self.arithmetic(self.pick('++--**//%%&&|^'), depth)
        if form < 0.77:
            operator = self.pick(['<<', '>>'])
            few = dataclasses.replace(binary('&', self.make('INT', depth), self.number(7)), bound=7)
            fixed = self.number(self.pick([0, 1, 4, 8, -2] + ([31, 32, 63, 64, 70] if operator == '>>' else [])))
            return binary(operator, self.make('INT', depth), self.pick([few, fixed, fixed]))
        if form < 0.9:
            return self.unary('INT', depth)
        inner = self.make(self.pick(['FLOAT', 'BOOL', 'TIME']), depth)
        if inner.type == 'TIME':
            return self.cast(inner, 'INT', f'({{}} / {packets.SECOND})', 2**32)
        return self.cast(inner, 'INT', 'CAST({} AS INTEGER)', inner.bound)

    def real(self, depth):
        form = self.rng.random()
        if form < 0.6:
            operands = [self.make('FLOAT', depth), self.make(self.pick(['INT', 'INT', 'FLOAT']), depth)]
            return binary(self.pick('+-*/'), *self.rng.sample(operands, 2))
        if form < 0.75:
            return self.unary('FLOAT', depth)
        if form < 0.82:
            inner, places = binary('*', self.make('INT', depth, 2**20), self.literal('FLOAT')), self.pick([1, 2])
            return combine('FLOAT', f'ROUND({inner.cql}, {places})', f'round({inner.sql}, {places})', [inner],
                           bound=inner.bound + 1)
        if form < 0.92:
            inner = self.make('INT', depth)
            return self.cast(inner, 'FLOAT', 'CAST({} AS REAL)', inner.bound)
        left, right = self.make('TIME', depth), self.make('TIME', depth)
        return combine('FLOAT', f'{left.within(SUM)} - {right.within(SUM + 1)}', f'(({left.sql} - {right.sql}) / 1e9)',
                       [left, right], SUM, 2**20)

    def time(self, depth):
        start, sign = self.make('TIME', depth), self.pick('+-')
        text, seconds = self.pick(DURATIONS + [('2', 2), ('0.25', 0.25)])
        return combine('TIME', f'{start.within(SUM)} {sign} {text}',
                       f'({start.sql} {sign} {int(seconds * packets.SECOND)})', [start], SUM)

    def text(self, depth):
        inner = self.make(self.pick(['INT', 'IP', 'MAC']), depth)
        return self.cast(inner, 'TEXT', f"CAST(printed('{inner.type}', {{}}) AS TEXT)")

    def network(self, depth):
        return self.network_of(self.make('IP', depth))

    def network_of(self, address):
        if self.chance(0.3):
            v4, v6 = self.pick([0, 8, 23, 32]), self.pick([0, 32, 48, 65, 127, 128])
            cql, binding = f'NET({address.cql}, {v4}, {v6})', ATOM
        else:
            length = self.pick([0, 8, 9, 16, 24, 24, 31, 32, 48, 64, 127, 128])
            v4, v6 = (length, 64) if length < 32 else (32, 128 if length == 32 else length)
            cql, binding = f'{f"({address.cql})" if address.constant else address.within(ATOM)}/{length}', PRODUCT
        sql = f"substr({address.sql}, 1, 1 + iif({address.sql} < '6', {v4}, {v6}))"
        return combine('PREFIX', cql, sql, [address], binding)

    def partner(self, subject, depth):
        """Something to compare `subject` with."""
        if subject.sql == 'proto' and self.chance(0.6):
            name = self.pick(list(PROTOCOLS))
            return Expression('INT', name, str(PROTOCOLS[name]), constant=True)
        if self.chance(0.02):
            return null(subject.type)
        if may_be_flags(subject):
            return self.beside_flags(subject)
        if list(subject.likely) == LIKELY['direction']:  # any other text is refused as a slip
            return self.literal('TEXT', LIKELY['direction'])
        kind = self.pick(['INT', 'FLOAT']) if subject.type in ('INT', 'FLOAT') and self.chance(0.1) else subject.type
        if self.chance(0.25) and not may_be_flags(made := self.make(kind, depth)):
            if not (made.constant and made.binding < UNARY and 'port' in subject.cql.lower()):  # 80 | 53 is refused
                return made
        literal = self.literal(kind, subject.likely)
        if kind in ('IP', 'MAC', 'PREFIX') and self.chance(0.2):
            return dataclasses.replace(literal, cql=quote(literal.cql))
        if kind == 'TIME':
            return dataclasses.replace(literal, cql=quote(database.time_text(int(literal.sql))))
        return literal

    def list_test(self, items):
        negated = self.chance(0.3)
        prefixes = [item for item in items if item.type == 'PREFIX']
        values = ', '.join(item.sql for item in items if item not in prefixes)
        sql = ' OR '.join([f'{{0}} IN ({values})'] + [f'instr({{0}}, {prefix.sql}) = 1' for prefix in prefixes])
        return Test(f'{"NOT " if negated else ""}IN ({", ".join(item.cql for item in items)})', sql, items, negated)

    def test(self, subject, depth):
        form, negated = self.rng.random(), self.chance(0.3)
        maybe_not = 'NOT ' if negated else ''
        if subject.type == 'IP' and self.chance(0.4):
            prefix = self.make('PREFIX', depth) if self.chance(0.2) else self.literal('PREFIX')
            operator = self.pick(['<<=', '=', '!='] + (['IN', 'NOT IN'] if prefix.cql[0].isdigit() else []))
            return Test(f'{operator} {prefix.within(COMPARISON + 1)}', f'instr({{0}}, {prefix.sql}) = 1', [prefix],
                        operator in ('!=', 'NOT IN'))
        if subject.type == 'PREFIX' and self.chance(0.2):
            prefix = self.literal('PREFIX')
            return Test(f'<<= {prefix.cql}', f'instr({{0}}, {prefix.sql}) = 1', [prefix])
        if subject.type == 'TEXT' and self.chance(0.4):
            pattern = quote(self.pick(['eth%', '%', '_n', 'E%_1', '%t%', '', '1%0', '%:%', 'l_b_', '%\\_%']))
            pattern += " ESCAPE '\\'" if '\\' in pattern else ''
            return Test(f'{maybe_not}LIKE {pattern}', f'{{0}} LIKE {pattern}', [], negated)
        if form < 0.2:
            items = [self.literal('PREFIX') if subject.type == 'IP' and self.chance(0.4) else self.partner(subject, 0)
                     for _ in range(self.rng.randint(1, 5))]
            return self.list_test(items)
        if form < 0.32:
            low, high = self.partner(subject, depth), self.partner(subject, depth)
            return Test(f'{maybe_not}BETWEEN {low.within(COMPARISON + 1)} AND {high.within(COMPARISON + 1)}',
                        f'{{0}} BETWEEN {low.sql} AND {high.sql}', [low, high], negated)
        operator, other = self.pick(COMPARISONS), self.partner(subject, depth)
        negated = operator in ('!=', '<>')
        return Test(f'{operator} {other.within(COMPARISON + 1)}', f'{{0}} {"=" if negated else operator} {other.sql}',
                    [other], negated)

    def either_end(self):
        name, ends = self.pick([('host', ['src_ip', 'dst_ip']), ('port', ['src_port', 'dst_port'])])
        while True:  # a comparison with one of its own ends is refused
            test = self.test(column(ends[0]), 0)
            if not any(part.sql in ends for part in test.parts):
                return test.of_key(name) if name in self.grouped_ends else test.of_either_end(name, ends)

    def boolean(self, depth):
        form = self.rng.random()
        if form < 0.3 and depth > 0:
            return logical(self.pick(['AND', 'OR', 'OR']), [self.condition(depth) for _ in range(self.pick([2, 2, 3]))])
        if 0.3 <= form < 0.38:
            return negation(self.condition(depth))
        if 0.38 <= form < 0.48 and self.per_packet:
            return self.either_end()
        subject, maybe_not = self.varying(depth), self.pick(['', 'NOT '])
        if 0.48 <= form < 0.58:
            what = self.pick(['NULL', 'TRUE', 'FALSE']) if subject.type == 'BOOL' else 'NULL'
            return Test(f'IS {maybe_not}{what}', f'{{0}} IS {maybe_not}{what}', []).of(subject)
        if 0.58 <= form < 0.61:
            other = self.partner(subject, 0) if subject.type == 'TEXT' else self.make(subject.type, depth)
            return Test(f'IS {maybe_not}DISTINCT FROM {other.within(COMPARISON + 1)}', f'{{0}} IS {other.sql}', [other],
                        not maybe_not).of(subject)
        return self.test(subject, depth).of(subject)

    def condition(self, depth):
        """For a place that asks true or false, which takes more than a BOOL."""
        if self.chance(0.06):
            masked = binary('&', self.make('INT', depth - 1), self.number(self.pick([1, 2, 0x12, 0x100, 2**32])))
            if not masked.constant:
                return dataclasses.replace(masked, type='BOOL', sql=f'(coalesce({masked.sql}, 0) != 0)', bound=1)
        if self.per_packet and self.chance(0.06):
            name = self.pick(list(PROTOCOLS))
            return Expression('BOOL', name, f'(proto IS {PROTOCOLS[name]})')
        return self.make('BOOL', 0) if self.chance(0.1) else self.boolean(depth - 1)
