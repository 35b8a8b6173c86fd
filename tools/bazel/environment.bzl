"""The libraries of environment.yml, as the targets of @env."""

# Target name to pkg-config packages. Headers are on the compiler's path already.
_LIBRARIES = {
    "absl": [
        "absl_check",
        "absl_cleanup",
        "absl_flat_hash_map",
        "absl_flat_hash_set",
        "absl_log",
        "absl_log_initialize",
        "absl_random_random",
        "absl_statusor",
        "absl_str_format",
        "absl_strings",
        "absl_synchronization",
        "absl_time",
    ],
    "beast": [],
    "cares": ["libcares"],
    "cli11": [],
    "curl": ["libcurl"],
    "grpc": ["grpc++", "protobuf"],
    "gtest": ["gmock"],
    "gtest_main": ["gmock_main"],
    "highway": ["libhwy"],
    "jpeg": ["libjpeg"],
    "json": [],
    "openssl": ["openssl"],
    "pcre2": ["libpcre2-8"],
    "png": ["libpng"],
    "prometheus": ["prometheus-cpp-core"],
    "protobuf": ["protobuf"],
    "utf8proc": ["libutf8proc"],
    "webp": ["libwebpdemux", "libwebp"],
    "xxhash": ["libxxhash"],
    "zlib": ["zlib"],
}

_TARGET = """
cc_library(
    name = "{name}",
    linkopts = {linkopts},
    visibility = ["//visibility:public"],
)
"""

def _link_options(ctx, prefix, packages):
    options = ["-L%s/lib" % prefix, "-Wl,-rpath,%s/lib" % prefix, "-Wl,--as-needed", "-pthread"]
    if not packages:
        return options
    result = ctx.execute(
        [prefix + "/bin/pkg-config", "--libs-only-l"] + packages,
        environment = {"PKG_CONFIG_PATH": prefix + "/lib/pkgconfig"},
    )
    if result.return_code != 0:
        fail("pkg-config does not know %s: %s" % (packages, result.stderr))
    return options + {flag: None for flag in result.stdout.strip().split(" ") if flag}.keys()

def _environment(ctx):
    prefix = ctx.os.environ.get("PANDO_PREFIX")
    if not prefix:
        fail("run Bazel through tools/bazelw")
    ctx.file("BUILD.bazel", "".join([
        _TARGET.format(name = name, linkopts = _link_options(ctx, prefix, packages))
        for name, packages in _LIBRARIES.items()
    ]))
    ctx.file("prefix.bzl", "PREFIX = %r\n" % prefix)

environment = repository_rule(implementation = _environment, environ = ["PANDO_PREFIX"])
