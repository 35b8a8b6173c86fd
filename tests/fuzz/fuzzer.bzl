"""A libFuzzer program, for which only the code under test is compiled a second time.

Clang compiles the chosen sources with the sanitizers. Their objects are linked ahead of the
ordinary libraries, whose definitions of the same names are then passed over.
"""

load("@env//:prefix.bzl", "PREFIX")

_SourcesInfo = provider("A library and all that it needs.", fields = ["libraries"])

def _sources(target, ctx):
    rule = ctx.rule.attr
    inputs = getattr(rule, "srcs", []) + getattr(rule, "additional_compiler_inputs", [])
    files = depset(transitive = [each.files for each in inputs]).to_list()
    own = struct(
        sources = tuple([file for file in files if file.is_source and file.extension == "cc"]),
        context = target[CcInfo].compilation_context,
    )
    below = [dep[_SourcesInfo].libraries for dep in getattr(rule, "deps", [])]
    return [_SourcesInfo(libraries = depset([own], transitive = below))]

_sources_aspect = aspect(_sources, attr_aspects = ["deps"])

_EVERY_STEP = [
    "--driver-mode=g++",
    "--no-default-config",
    "--target=x86_64-conda-linux-gnu",
    "--gcc-toolchain=" + PREFIX,
    "--sysroot=" + PREFIX + "/x86_64-conda-linux-gnu/sysroot",
    "-fsanitize=address,undefined,fuzzer",
    "-fno-sanitize=vptr,function",
]

_COMPILE = [
    "-c",
    "-std=c++20",
    "-O1",
    "-gline-tables-only",
    "-w",
    "-I.",
    "-isystem" + PREFIX + "/include",
    "-fno-omit-frame-pointer",
    "-fno-sanitize-recover=all",
    "-D_GLIBCXX_ASSERTIONS",
    # As in the libraries that GCC built: their names, and no sanitizer's fields in containers.
    "-fclang-abi-compat=17",
    "-DNDEBUG",
    "-DNDEBUG_SANITIZER",
]

def _clang(ctx, output, arguments, inputs):
    ctx.actions.run(
        executable = ctx.var.get("clang", "run-tools-fuzz-instead"),
        arguments = _EVERY_STEP + arguments + ["-o", output.path],
        inputs = inputs,
        outputs = [output],
        mnemonic = "Clang",
        progress_message = "Building %s for fuzzing" % output.basename,
        use_default_shell_env = True,
    )

def _compile(ctx, sources, context):
    name = "%s_objects/%s" % (ctx.label.name, sources[0].path.replace("/", "_"))
    unit = ctx.actions.declare_file(name)
    ctx.actions.write(unit, "".join(['#include "%s"\n' % file.path for file in sources]))
    output = ctx.actions.declare_file(name + ".o")
    ignored = ctx.file.ignorelist
    options = [option + ignored.path for option in ["-fsanitize-ignorelist=", "-fsanitize-coverage-ignorelist="]]
    options += ["-isystem" + folder for folder in context.system_includes.to_list()]
    inputs = depset([unit, ignored] + sources, transitive = [context.headers])
    _clang(ctx, output, _COMPILE + options + [unit.path], inputs)
    return output

def _is_chosen(ctx, file):
    return file.path.startswith(tuple(ctx.attr.instrument)) and file.basename not in ctx.attr.leave

def _fuzzer(ctx):
    objects = []
    for library in ctx.attr.targets[_SourcesInfo].libraries.to_list():
        sources = [file for file in library.sources if _is_chosen(ctx, file)]
        if sources:
            objects.append(_compile(ctx, sources, library.context))

    archives, flags = [], []
    merged = cc_common.merge_cc_infos(cc_infos = [dep[CcInfo] for dep in ctx.attr.deps])
    for linked in merged.linking_context.linker_inputs.to_list():
        archives += [each.pic_static_library or each.static_library for each in linked.libraries]
        flags += linked.user_link_flags
    program = ctx.actions.declare_file(ctx.label.name)
    options = ["-no-pie", "-Wl,--allow-multiple-definition", "-Wl,--gc-sections"]
    _clang(ctx, program, options + [file.path for file in objects + archives] + flags, objects + archives)
    return [DefaultInfo(files = depset([program]))]

fuzzer = rule(
    implementation = _fuzzer,
    attrs = {
        "deps": attr.label_list(doc = "The ordinary libraries to link.", providers = [CcInfo]),
        "ignorelist": attr.label(doc = "Code to leave unwatched.", allow_single_file = True),
        "instrument": attr.string_list(doc = "How the paths of the sources to compile begin."),
        "leave": attr.string_list(doc = "The names of files among those to leave as they are."),
        "targets": attr.label(doc = "The library in which to look for them.", aspects = [_sources_aspect]),
    },
)
