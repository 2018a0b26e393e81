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
