"""Packs a file in each container format, and lists what a container holds, without our code.

    formats.py pack IN OUT KIND...   wraps IN in each KIND in turn, beside other members
    formats.py list FILE             prints all that FILE holds, and checks its sizes and hashes
    formats.py load FILE NAME GPU    prints the digest of the code that a kpack holds for GPU
    formats.py seeds IN FOLDER       packs IN for each part of the fuzzer

A listing shows no size or offset, so a rewrite changes only the digests of the code in it.
"""

import base64
import bz2
import gzip
import hashlib
import io
import json
import lzma
import sqlite3
import struct
import subprocess
import sys
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import msgpack

NOTES = b"Notes, which must stay as they are.\n"
LONG_NAME = "opt/" + "größe/" * 30 + "k.co"
OFFLOAD_MAGIC = b"\x10\xff\x10\xad"

Members = Iterator[tuple[str, object]]


def piped(data: bytes, *command: str) -> bytes:
    return subprocess.run(command, input=data, capture_output=True, check=True).stdout


def zstd(data: bytes) -> bytes:
    return piped(data, "zstd", "--no-check", f"--stream-size={len(data)}")


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def record_fields(data: bytes) -> list[str]:
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
    return [f"sha256={digest}", str(len(data))]


def pack_kpack(is_compressed: bool, data: bytes) -> bytes:
    payloads = [data, NOTES, data]
    names = [("lib/a.so#0", "gfx1250"), ("lib/a.so#0", "gfx942"), ("lib/b.so#0", "gfx1250:xnack-")]
    table: dict[str, Any] = {"format_version": 1, "gfx_arches": [], "toc": {}}
    for ordinal, ((name, gpu), payload) in enumerate(zip(names, payloads, strict=True)):
        table["gfx_arches"].append(gpu)
        entry = {"type": "hsaco", "ordinal": ordinal, "original_size": len(payload)}
        table["toc"].setdefault(name, {})[gpu] = {**entry, "metadata": {"size": [1.5, None]}}
    if is_compressed:
        frames = [struct.pack("<I", len(frame)) + frame for frame in map(zstd, payloads)]
        body = struct.pack("<I", len(frames)) + b"".join(frames)
        table.update(compression_scheme="zstd-per-kernel", zstd_offset=64, zstd_size=len(body))
    else:
        body, blobs = b"", []
        for payload in payloads:
            blobs.append({"offset": 64 + len(body), "size": len(payload)})
            body += payload
        table.update(compression_scheme="none", blobs=blobs)
    return b"KPAK" + struct.pack("<IQ48x", 1, 64 + len(body)) + body + bytes(msgpack.packb(table))


def read_kpack(data: bytes) -> Members:
    (start,) = struct.unpack_from("<Q", data, 8)
    table = msgpack.unpackb(data[start:])
    if table["compression_scheme"] == "none":
        payloads = [data[:start][b.pop("offset") :][: b.pop("size")] for b in table["blobs"]]
    else:
        body = io.BytesIO(data[table.pop("zstd_offset") :][: table.pop("zstd_size")])
        count = int.from_bytes(body.read(4), "little")
        frames = [body.read(int.from_bytes(body.read(4), "little")) for _ in range(count)]
        assert not body.read() and all(frame[4] & 0xE0 for frame in frames), "sizes are stated"
        payloads = [piped(frame, "zstd", "-d") for frame in frames]
    for entry in (entry for by_gpu in table["toc"].values() for entry in by_gpu.values()):
        assert entry.pop("original_size") == len(payloads[entry["ordinal"]])
    yield "table", table
    yield from ((str(ordinal), payload) for ordinal, payload in enumerate(payloads))


def load_from_kpack(data: bytes, name: str, gpu: str) -> bytes:
    members: dict[str, Any] = dict(read_kpack(data))
    assert gpu in members["table"]["gfx_arches"]
    return bytes(members[str(members["table"]["toc"][name][gpu]["ordinal"])])


def pack_aks2(compress: Callable[[bytes], bytes], data: bytes) -> bytes:
    directory, images = b"", b""
    for name, image in (b"first\0", data), (b"failed\0", b""), (b"last\0", data):
        directory += struct.pack("<5I", 512, 64, len(images), len(image), len(name)) + name
        images += image
    header = struct.pack("<3I", len(directory + images), 3, len(directory))
    return b"AKS2" + header + compress(directory + images)


def read_aks2(data: bytes) -> Members:
    size, count, directory_size = struct.unpack_from("<3I", data, 4)
    decoder = lzma.LZMADecompressor(lzma.FORMAT_XZ)
    body = decoder.decompress(data[16:])
    assert decoder.eof and not decoder.unused_data and len(body) == size
    directory = io.BytesIO(body[:directory_size])
    for _ in range(count):
        lds, threads, offset, length, name_size = struct.unpack("<5I", directory.read(20))
        name = directory.read(name_size)
        yield f"{name!r} {lds} {threads}", body[directory_size + offset :][:length]


def pack_offload(version: int, data: bytes) -> bytes:
    """Version 1 has a binary for each image, and version 2 one for all."""
    images = [(b"gfx1250", data), (b"gfx942\0", NOTES), (b"gfx1250", data)]
    row = b""
    for group in [images] if version == 2 else [[image] for image in images]:
        record = struct.Struct("<QQQ" if version == 2 else "<QQ")
        records_at = 32 + 40 * len(group)
        strings_at = records_at + record.size * len(group)
        entries, records, body = b"", b"", b"".join(b"arch\0\0\0\0%s\0" % g for g, _ in group)
        for number, (_, image) in enumerate(group):
            key, at = strings_at + 16 * number, strings_at + len(body)
            entries += struct.pack("<HHI4Q", 1, 1, 0, records_at + len(records), 1, at, len(image))
            records += record.pack(*(key, key + 8, 7)[: version + 1])
            body += image
        body = entries + records + body + bytes(-len(body) % 8)
        count = len(group) if version == 2 else 40
        row += OFFLOAD_MAGIC + struct.pack("<I3Q", version, 32 + len(body), 32, count) + body
    return row


def read_offload(data: bytes) -> Members:
    while data:
        magic, version, size, entries, count = struct.unpack_from("<4sI3Q", data)
        assert magic == OFFLOAD_MAGIC and size % 8 == 0 and size <= len(data)
        binary, data = data[:size], data[size:]
        for at in range(entries, entries + 40 * (count if version == 2 else 1), 40):
            *kinds, records, _, offset, length = struct.unpack_from("<HHI4Q", binary, at)
            assert offset % 8 == 0 or at > entries
            strings = [
                binary[s:].split(b"\0")[0] for s in struct.unpack_from("<QQ", binary, records)
            ]
            yield f"{version} {kinds} {strings}", binary[offset:][:length]


def zip_of(members: dict[str, bytes], method: int) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name, (2024, 2, 29, 1, 2, 4)), content, method)
        archive.comment = b"the end"
    return file.getvalue()


def pack_zip(method: int, data: bytes) -> bytes:
    return zip_of({"model/kernel": data, "model/notes": NOTES}, method)


def read_zip(data: bytes) -> Members:
    archive = zipfile.ZipFile(io.BytesIO(data))
    yield "comment", (archive.comment, data[: archive.infolist()[0].header_offset])
    members = {member.filename: archive.read(member) for member in archive.infolist()}
    for member in archive.infolist():
        local = struct.unpack_from("<3I", data, member.header_offset + 14)
        assert local == (member.CRC, member.compress_size, member.file_size)
        yield member.filename, (member.compress_type, member.date_time, member.external_attr)
    yield from without_digests(members)


def tar_of(members: dict[str, bytes], form: int = tarfile.GNU_FORMAT) -> bytes:
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w", format=form) as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode, member.uid, member.mtime = len(content), 0o750, 2001, 10**9
            member.pax_headers = {"SCHILY.xattr.user.origin": "a\nb", "size": str(len(content))}
            archive.addfile(member, io.BytesIO(content))
        link = tarfile.TarInfo("link")
        link.type, link.linkname = tarfile.LNKTYPE, next(iter(members))
        archive.addfile(link)
        for name, target in ("site/p/far", "near"), ("site/p/near", "../p/k.co"):
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, target
            archive.addfile(link)
    return file.getvalue()


def pack_tar(form: int, data: bytes) -> bytes:
    name = "opt/k.co" if form == tarfile.USTAR_FORMAT else LONG_NAME
    return tar_of({name: data, "opt/notes": NOTES}, form)


def read_tar(data: bytes) -> Members:
    members = {}
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
        for member in archive:
            facts = {**member.pax_headers, **member.get_info(), "size": 0, "chksum": 0}
            yield member.name, facts
            if member.isreg() and (content := archive.extractfile(member)):
                members[member.name] = content.read()
    listed = piped(data, "tar", "--extract", "--to-stdout")
    assert listed == b"".join(members.values()), "GNU tar reads the same"
    yield from without_digests(members, "site/p/far")


def listings(data: bytes, *links: str) -> dict[str, bytes]:
    """A file, and one listing of each known form. Each listing is in those that follow it."""
    files = {"site/p/k.co": data}
    facts = {"sha256": sha256(data), "size_in_bytes": len(data)}
    conda = [{"_path": name, **facts} for name in (*files, *links)]
    files["site/p/paths.json"] = json.dumps({"paths": conda}, indent=1).encode()
    rows = (",".join([name[5:], *record_fields(content)]) for name, content in files.items())
    files["site/p-1.dist-info/RECORD"] = "\r\n".join([*rows, "p-1.dist-info/RECORD,,"]).encode()
    files["SHA256SUMS"] = "".join(f"{sha256(c)}  ./{n}\n" for n, c in files.items()).encode()
    files["MD5"] = f"MD5 (site/p/k.co) = {hashlib.md5(data).hexdigest()}\n".encode()
    return dict(reversed(files.items()))


def without_digests(members: dict[str, bytes], *links: str) -> Members:
    """The members, less the listings of `listings`, which must be true."""
    true = listings(members["site/p/k.co"], *links) if "SHA256SUMS" in members else {}
    for name, content in members.items():
        assert content == true.get(name, content), f"{name} is stale"
        if name not in true or name.endswith(".co"):
            yield name, content


def pack_deb(options: str, data: bytes) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        control = "Package: k\nVersion: 1\nArchitecture: all\nMaintainer: K\nDescription: k\n"
        sums = f"{hashlib.md5(data).hexdigest()}  opt/k.co\n"
        files = {"DEBIAN/control": control.encode(), "DEBIAN/md5sums": sums.encode()}
        for name, content in {**files, "opt/k.co": data}.items():
            path = Path(folder, "p", name)
            path.parent.mkdir(0o755, parents=True, exist_ok=True)
            path.write_bytes(content)
        piped(b"", "dpkg-deb", options, "--nocheck", "--build", f"{folder}/p")
        return Path(folder, "p.deb").read_bytes()


def read_deb(data: bytes) -> Members:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "p.deb").write_bytes(data)
        piped(b"", "dpkg-deb", "--raw-extract", f"{folder}/p.deb", f"{folder}/p")
        subprocess.run(["md5sum", "-c", "--quiet", "DEBIAN/md5sums"], cwd=f"{folder}/p", check=True)
        yield "control", Path(folder, "p/DEBIAN/control").read_bytes()
        yield "data", piped(b"", "dpkg-deb", "--fsys-tarfile", f"{folder}/p.deb")


def pack_sqlite(journal: str, data: bytes) -> bytes:
    """The first page of the row ends two bytes into `data`."""
    with tempfile.TemporaryDirectory() as folder:
        database = sqlite3.connect(f"{folder}/db", isolation_level=None)
        database.executescript(
            f"""pragma page_size = 512; pragma journal_mode = {journal};
            create table "kernel ""cache"" " (name, code, log, huge as (zeroblob(1e9)));
            create view endless as with recursive n as (select 1 union all select 1 from n)
              select * from n;"""
        )
        row = ["k" * 100, data, "." * ((2 - len(data)) % 508)]
        database.execute("create table copy as select ? as name, ? as code, ? as log", row)
        database.close()
        return Path(folder, "db").read_bytes()


def pack_image(data: bytes) -> bytes:
    layer = gzip.compress(tar_of({"opt/k.co": data}))
    manifest = json.dumps({"layers": [{"digest": f"sha256:{sha256(layer)}", "size": len(layer)}]})
    return tar_of({"manifest.json": manifest.encode(), "layer.tar.gz": layer})


def pack_conda(data: bytes) -> bytes:
    parts = {"pkg-k.tar.zst": {"lib/k.co": data}, "info-k.tar.zst": {"info/about": NOTES}}
    return zip_of({name: zstd(tar_of(files)) for name, files in parts.items()}, zipfile.ZIP_STORED)


def in_two(compress: Callable[[bytes], bytes], data: bytes) -> bytes:
    return compress(data[:700]) + compress(data[700:])


def pack_gzip(data: bytes) -> bytes:
    file = io.BytesIO()
    with gzip.GzipFile("name.co", "wb", fileobj=file, mtime=10**9) as stream:
        stream.write(data)
    return file.getvalue()


def read_gzip(data: bytes) -> Members:
    name = data[10:].split(b"\0")[0] if data[3] & 8 else b""
    yield f"gzip {data[4:8].hex()} {name!r}", gzip.decompress(data)


PACKERS: dict[str, Callable[[bytes], bytes]] = {
    "kpack": partial(pack_kpack, False),
    "kpack-zstd": partial(pack_kpack, True),
    "aks2": partial(pack_aks2, lzma.compress),
    "aks2-expanded": partial(pack_aks2, bytes),
    "offload-1": partial(pack_offload, 1),
    "offload-2": partial(pack_offload, 2),
    "zip": partial(pack_zip, zipfile.ZIP_STORED),
    "zip-deflate": partial(pack_zip, zipfile.ZIP_DEFLATED),
    "zip-bzip2": partial(pack_zip, zipfile.ZIP_BZIP2),
    "zip-lzma": partial(pack_zip, zipfile.ZIP_LZMA),
    "zip-script": lambda data: b"#!/usr/bin/python3\n" + pack_zip(zipfile.ZIP_DEFLATED, data),
    "zip-listings": lambda data: zip_of(listings(data), zipfile.ZIP_DEFLATED),
    "tar": partial(pack_tar, tarfile.USTAR_FORMAT),
    "tar-gnu": partial(pack_tar, tarfile.GNU_FORMAT),
    "tar-pax": partial(pack_tar, tarfile.PAX_FORMAT),
    "tar-listings": lambda data: tar_of(listings(data, "site/p/far")),
    "gzip": pack_gzip,
    "gzip-two": partial(in_two, pack_gzip),
    "zstd": zstd,
    "zstd-two": partial(in_two, zstd),
    "xz": partial(lzma.compress, check=lzma.CHECK_CRC32),
    "xz-two": partial(in_two, lzma.compress),
    "bzip2": partial(bz2.compress, compresslevel=3),
    "bzip2-two": partial(in_two, bz2.compress),
    "lzma": partial(lzma.compress, format=lzma.FORMAT_ALONE),
    "zlib": zlib.compress,
    "deb": partial(pack_deb, "-Zxz"),
    "deb-plain": partial(pack_deb, "-Znone"),
    "sqlite": partial(pack_sqlite, "delete"),
    "sqlite-wal": partial(pack_sqlite, "wal"),
    "conda": pack_conda,
    "image": pack_image,
    "rpm": lambda data: b"\xed\xab\xee\xdb" + bytes(200) + data,
    "installer": lambda data: b"#!/bin/sh\ntail -n +3 $0 | unpack; exit\n" + data,
}

READERS: list[tuple[int, bytes, Callable[[bytes], Members]]] = [
    (257, b"ustar", read_tar),
    (0, b"KPAK", read_kpack),
    (0, b"AKS2", read_aks2),
    (0, OFFLOAD_MAGIC, read_offload),
    (0, b"PK\3\4", read_zip),
    (0, b"#!/usr/bin/python3", read_zip),
    (0, b"!<arch>\ndebian", read_deb),
    (0, b"\x1f\x8b", read_gzip),
    (0, b"\x28\xb5\x2f\xfd", lambda data: iter([("zstd", piped(data, "zstd", "-d"))])),
    (0, b"\xfd7zXZ", lambda data: iter([(f"xz {data[7]}", lzma.decompress(data))])),
    (0, b"\x5d\0\0", lambda data: iter([("lzma", lzma.decompress(data))])),
    (0, b"BZh", lambda data: iter([(f"bzip2 {data[3]}", bz2.decompress(data))])),
    (0, b"\x78", lambda data: iter([("zlib", zlib.decompress(data))])),
]

# The layers of each seed, from the inside out.
SEEDS = {
    "kpack": ["kpack", "kpack-zstd"],
    "aks2": ["aks2-expanded"],
    "offload": ["offload-1", "offload-2"],
    "zip": ["zip", "zip-deflate", "zip-bzip2", "zip-lzma", "zip-script", "conda"],
    "tar": ["tar", "tar-gnu", "tar-pax", "deb-plain", "image"],
    "compressed": ["gzip-two", "zstd-two", "xz-two", "bzip2-two", "lzma", "zlib", "tar gzip"],
    "sqlite": ["sqlite", "bzip2 sqlite-wal"],
    "listings": ["tar-listings"],
    "embedded": ["rpm", "zstd rpm", "tar gzip installer", "zip-deflate zip-lzma installer"],
}


def pack(data: bytes, kinds: list[str]) -> bytes:
    for kind in kinds:
        data = PACKERS[kind](data)
    return data


def show(place: str, value: object) -> None:
    if not isinstance(value, bytes):
        print(f"{place}: {value}")
    elif readers := [read for at, magic, read in READERS if value.startswith(magic, at)]:
        for name, inner in readers[0](value):
            show(f"{place}: {name}", inner)
    else:
        print(f"{place}: {sha256(value)}")


def main(command: str, path: str, target: str = "", *kinds: str) -> None:
    data = Path(path).read_bytes()
    if command == "list":
        show("file", data)
    elif command == "load":
        print(sha256(load_from_kpack(data, target, *kinds)))
    elif command == "pack":
        Path(target).write_bytes(pack(data, list(kinds)))
    else:
        for part, seeds in SEEDS.items():
            Path(target, part).mkdir(parents=True, exist_ok=True)
            for seed in seeds:
                Path(target, part, seed).write_bytes(pack(data, seed.split()))


if __name__ == "__main__":
    main(*sys.argv[1:])
