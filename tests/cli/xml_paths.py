"""The checks of xml_paths.bats. Python's ElementTree says what a path finds."""
import random
from xml.etree import ElementTree

from . import product

NAMES = ['a', 'ab', 'b', 'row-1']
WORDS = ['', '1', '23', 'x y', '<&>', 'é', '</e>']


def grow(rng, element, depth):
    for name in rng.sample(NAMES, rng.randrange(3)):
        element.set(name, rng.choice(WORDS))
    element.text = rng.choice(WORDS)
    for _ in range(rng.randrange(4) if depth else 0):
        child = ElementTree.SubElement(element, rng.choice([*NAMES, 'e', 'ee']))
        child.tail = rng.choice(WORDS)
        grow(rng, child, depth - 1)


def document(rng):
    root = ElementTree.Element('log', a='root')
    for number in range(40):
        group = ElementTree.SubElement(root, 'group', {'a': str(number)} if number % 3 else {})
        for _ in range(rng.randrange(8)):
            grow(rng, ElementTree.SubElement(group, 'e'), 3)
    return root


def random_path(rng):
    """The steps to an element, and an attribute or None."""
    steps = [rng.choice(NAMES) + rng.choice(['', '', f'[@{rng.choice(NAMES)}="{rng.choice(WORDS[:4])}"]'])
             for _ in range(rng.randrange(4))]
    return steps, rng.choice(NAMES + [None] * 3 * bool(steps))


def first_match(row, steps, attribute):
    for element in row.iterfind('/'.join(['.', *steps])):
        if not attribute or attribute in element.attrib:
            return (element.get(attribute) if attribute else ''.join(element.itertext())) or None
    return None


def paths_find_the_first_match():
    rng = random.Random(1)
    root = document(rng)
    paths = [random_path(rng) for _ in range(60)]
    texts = ['/'.join(steps + [f'@{attribute}'] * bool(attribute)) for steps, attribute in paths]
    texts += ['../@a', '../../@a', '../../../@a']
    wanted = [dict(zip((f'c{i}' for i in range(len(texts))),
                       [*(first_match(row, *path) for path in paths), group.get('a'), 'root', None]))
              for group in root for row in group]
    data = ElementTree.tostring(root, encoding='utf-8')
    # In parentheses a path is no longer plain, and libxml2 evaluates it.
    for form in ('%s', '(%s)'):
        columns = ', '.join(f"c{i} TEXT PATH '{form % text}'" for i, text in enumerate(texts))
        query = f"CREATE STREAM s ({columns}) ELEMENT 'e'; SELECT * FROM s"
        product.same(product.rows(query, '--stream', f's={product.file(data, "s.xml")}'), wanted, form)
        product.same(product.rows(query, '--stream', 's=-', input=data), wanted, form)


def values_that_touch_stay_apart():
    rng = random.Random(2)
    rows = [{'a': rng.randrange(10**rng.randrange(1, 19)), 'b': rng.randrange(10**6) / 8 + 0.0625,
             'c': f'10.0.0.{rng.randrange(25)}', 'd': rng.randrange(10)} for _ in range(300)]
    for form in ('<e a="{a}" b="{b}" c="{c}" d="{d}"/>', '<e><a>{a}</a><b>{b}</b><c>{c}</c><d>{d}</d></e>',
                 '<p:e xmlns:p="urn:p"><a>{a}</a><!-- </p:e> --><b>{b}</b><c><![CDATA[{c}]]></c><d>{d}</d></p:e\n>'):
        path = product.file(f'<log>{"".join(form.format(**row) for row in rows)}</log>'.encode(), 's.xml')
        product.same(product.rows('SELECT * FROM s', '--stream', f's={path}'), rows, form)


def entities_expand_once():
    data = b'<!DOCTYPE r [<!ENTITY x "ab">]><r>' + b'<e a="&x;&amp;&x;"><b>&x;&lt;&x;</b></e>' * 3 + b'</r>'
    product.same(product.rows('SELECT * FROM s', '--stream', 's=-', input=data), [{'a': 'ab&ab', 'b': 'ab<ab'}] * 3)


def deep_nesting_names_its_line():
    data = b'<r><e>' + b'<a>\n' * 70 + b'</a>\n' * 70 + b'</e></r>'
    done = product.run('--stream', f's={product.file(data, "s.xml")}', 'SELECT COUNT(*) FROM s', status=1)
    product.one_message(done, 'line 63:', '64 deep')


def large_files_are_read_in_chunks():
    """Rows in groups of many sizes, with comments and CDATA that look like rows, and an error at the end."""
    rng = random.Random(3)
    for line_end in ('\n', ''):
        pieces, wanted = ['<log>'], []
        for group, size in enumerate([9000, 3, 1, 7000, 40, 12000]):
            pieces.append(f'<g n="{group}">')
            for _ in range(size):
                wanted.append({'g': group, 'a': rng.randrange(1000), 'b': rng.choice(['x', '<e a="1"/>'])})
                pieces.append('<e a="{a}" c="é"><b><![CDATA[{b}]]></b></e>'.format(**wanted[-1]))
                pieces += rng.choices(['', '<other/>', '<!-- <e a="1"/> -->'], [500, 1, 1])
            pieces.append('</g>')
        text = line_end.join(pieces)
        query = "CREATE STREAM s (g INT PATH '%s', a INT, b TEXT) ELEMENT 'e'; SELECT g, a, b FROM s"
        whole, broken = product.file(f'{text}</log>'.encode(), 'whole'), product.file(f'{text}<e a/>'.encode(), 'cut')
        for threads, path in [(1, '../@n'), (3, '../@n'), (2, 'number(../@n)')]:
            product.same(product.rows(query % path, f'--threads={threads}', '--stream', f's={whole}'), wanted)
        # A pipe is never cut into chunks.
        piped = product.run('--stream', 's=-', query % '../@n', input=broken.read_bytes(), status=1)
        done = product.run('--stream', f's={broken}', query % '../@n', status=1)
        assert f'line {text.count(chr(10)) + 1}, column' in done.stderr.decode()
        assert done.stderr.partition(b', line')[2] == piped.stderr.partition(b', line')[2], (done.stderr, piped.stderr)
