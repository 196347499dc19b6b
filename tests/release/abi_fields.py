"""Lists the fields of the structs in an ABI description from abidw."""

import sys
from xml.etree import ElementTree

corpus = ElementTree.parse(sys.argv[1])
types = {element.get("id"): element for element in corpus.iter() if element.get("id")}


def type_name(element):
    if element.get("name"):
        return element.get("name")
    parts = [types[part.get("type-id")] for part in element.iter() if part.get("type-id")]
    lengths = [bound.get("length") for bound in element.iter("subrange")]
    return f"{element.tag}({', '.join([*map(type_name, parts), *lengths])})"


for struct in corpus.iter("class-decl"):
    for member in struct.iter("data-member"):
        field = member.find("var-decl")
        if field.get("name") != "reserved":
            offset, kind = member.get("layout-offset-in-bits"), types[field.get("type-id")]
            print(f"{struct.get('name')}.{field.get('name')} {offset} {type_name(kind)}")
