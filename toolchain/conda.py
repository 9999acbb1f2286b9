"""Locks and installs the pinned toolchain, with no conda tool.

conda.py lock            solves conda.txt, and writes conda.lock
conda.py install PREFIX CACHE
                         installs exactly the packages of conda.lock
"""

import asyncio
import configparser
import re
import shutil
import sys
from pathlib import Path

import rattler
from rattler.exceptions import InstallerError, SolverError
from rattler.package.build_string import BuildString

WISHES = Path(__file__).with_name("conda.txt")
LOCK = Path(__file__).with_name("conda.lock")
CHANNEL = rattler.Channel("conda-forge")
OLDEST_GLIBC = "2.28"

# Where a packaged library looks for its own settings and plug-ins. Only root can create it.
NEUTRAL_PREFIX = b"/opt/baton"


def wishes(section: str) -> list[str]:
    parser = configparser.ConfigParser(allow_no_value=True, delimiters=["\0"])
    parser.read_string(WISHES.read_text())
    return list(parser[section])


def name_of(spec: str) -> str:
    return spec.split()[0]


def closure(names: set[str], records: list[rattler.RepoDataRecord]) -> set[str]:
    """These names, and those of all that they depend on."""
    needs = {name_of(s) for r in records if r.name.normalized in names for s in r.depends}
    return names if needs <= names else closure(names | needs, records)


async def lock() -> None:
    virtual = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), BuildString("0")
        )
        for name, version in [("__glibc", OLDEST_GLIBC), ("__linux", "4.18"), ("__unix", "0")]
    ]
    records = await rattler.solve(
        [CHANNEL],
        wishes("tools") + wishes("libraries"),
        platforms=["linux-64", "noarch"],
        virtual_packages=virtual,
    )
    libraries = closure({name_of(spec) for spec in wishes("libraries")}, records)
    lines = ["# Written by `./dev lock`: the SHA-256, the kind and the file of each package."]
    for record in sorted(records, key=lambda each: each.file_name):
        assert record.sha256, f"{record.file_name} has no digest"
        kind = "library" if record.name.normalized in libraries else "tool"
        lines.append(f"{record.sha256.hex()} {kind:7} {record.subdir}/{record.file_name}")
    LOCK.write_text("\n".join(lines) + "\n")


def locked_record(digest: str, path: str) -> rattler.RepoDataRecord:
    subdir, file_name = path.split("/")
    name, version, build = re.sub(r"\.(conda|tar\.bz2)$", "", file_name).rsplit("-", 2)
    package = rattler.PackageRecord(
        name, version, BuildString(build), 0, subdir, sha256=bytes.fromhex(digest)
    )
    return rattler.RepoDataRecord(package, file_name, CHANNEL.base_url + path, CHANNEL.base_url)


def forget_prefix(library: Path, prefix: Path) -> None:
    """conda writes its prefix into a library's C strings. OpenSSL would then load settings, and
    so code, from the builder's folder on every host that runs our package."""

    def shorten(text: re.Match[bytes]) -> bytes:
        return text[0].replace(bytes(prefix), NEUTRAL_PREFIX).ljust(len(text[0]), b"\0")

    content = library.read_bytes()
    if bytes(prefix) in content:  # So it is a copy, and no hard link into the cache.
        library.write_bytes(re.sub(re.escape(bytes(prefix)) + rb"[^\0]*", shorten, content))


def prepare_for_packaging(record: rattler.PrefixRecord, prefix: Path) -> None:
    for file in record.files:
        if re.search(r"\.(a|so[.\d]*)$", file.name) and not (prefix / file).is_symlink():
            forget_prefix(prefix / file, prefix)
    licences = Path(record.extracted_package_dir or "") / "info/licenses"
    if licences.is_dir():
        shutil.copytree(licences, prefix / "licenses" / record.name.normalized)


async def install(prefix: Path, cache: Path) -> None:
    rows = [line.split() for line in LOCK.read_text().splitlines() if not line.startswith("#")]
    records = [locked_record(digest, path) for digest, _, path in rows]
    shutil.rmtree(prefix, ignore_errors=True)
    await rattler.install(
        records, prefix, cache, execute_link_scripts=False, show_progress=sys.stderr.isatty()
    )
    for (_, kind, _), record in zip(rows, records, strict=True):
        if kind == "library":
            stem = f"{record.name.normalized}-{record.version}-{record.build}"
            installed = rattler.PrefixRecord.from_path(prefix / f"conda-meta/{stem}.json")
            prepare_for_packaging(installed, prefix)


def main() -> None:
    try:
        match sys.argv[1:]:
            case ["lock"]:
                asyncio.run(lock())
            case ["install", prefix, cache]:
                asyncio.run(install(Path(prefix).absolute(), Path(cache)))
            case _:
                sys.exit(__doc__)
    except (InstallerError, SolverError) as error:
        sys.exit(f"conda-forge: {error}")


if __name__ == "__main__":
    main()
