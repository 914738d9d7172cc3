"""Builds the C module against the libidgen that pkg-config finds."""

import shlex
import subprocess

from setuptools import Extension, setup


def libidgen_flags(kind: str) -> list[str]:
    return shlex.split(subprocess.check_output(["pkg-config", kind, "idgen >= 1.2"], text=True))


setup(
    ext_modules=[
        Extension(
            "idgen._native",
            ["native.c", "sigterm.c"],
            depends=["sigterm.h"],
            extra_compile_args=libidgen_flags("--cflags"),
            extra_link_args=libidgen_flags("--libs"),
            py_limited_api=True,
        )
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
