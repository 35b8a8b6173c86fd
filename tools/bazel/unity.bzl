"""Compiles a library's sources as one unit, so that the headers they share are parsed once."""

def _unit_impl(ctx):
    unit = ctx.actions.declare_file(ctx.label.name + ".cc")
    lines = ['#include "%s"\n' % source.short_path for source in ctx.files.srcs]
    ctx.actions.write(unit, "".join(lines))
    return DefaultInfo(files = depset([unit]))

_unit = rule(_unit_impl, attrs = {"srcs": attr.label_list(allow_files = [".cc"])})

def unity_library(name, srcs, **kwargs):
    """A cc_library. The names in its anonymous namespaces must differ from file to file.

    With --config=separately each source is compiled alone, as clang-tidy and editors need.

    Args:
      name: of the library.
      srcs: its sources and private headers.
      **kwargs: as for cc_library.
    """
    sources = [file for file in srcs if file.endswith(".cc")]
    _unit(name = name + "_unit", srcs = sources, visibility = ["//visibility:private"])
    native.cc_library(
        name = name,
        srcs = select({
            "//tools/bazel:separately": srcs,
            "//conditions:default": [name + "_unit"] + [f for f in srcs if f not in sources],
        }),
        additional_compiler_inputs = sources,
        **kwargs
    )
