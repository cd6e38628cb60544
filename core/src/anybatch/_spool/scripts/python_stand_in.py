# The start of a Python script's stand-in, which stand_ins.py follows with a call of its first function.
# The job's own Python runs it, so it needs nothing newer than 3.6, and leaves no name behind.


def _run_as_if_in_place(typed: str, copy: str) -> None:
    import os
    import sys

    namespace = globals()
    del namespace["_run_as_if_in_place"]
    refer_to_copy = namespace.pop("_refer_to_copy")
    stand_in = namespace["__file__"]
    # A child of multiprocessing may start in another folder than its parent did.
    start = getattr(sys.modules.get("multiprocessing.process"), "ORIGINAL_DIR", None) or os.getcwd()
    path = os.path.join(start, typed)
    # Not so under -P or -I, or in such a child.
    has_own_folder = sys.path[0] == os.path.dirname(os.path.realpath(stand_in))
    if has_own_folder:
        del sys.path[0]
    with open(copy, "rb") as file:
        source = file.read()
    try:
        with open(path, "rb") as file:
            is_unchanged = file.read() == source
    except OSError:
        is_unchanged = False
    # That imports modules, which would hide any of the user's with the same names.
    print_exception = sys.__excepthook__ if is_unchanged else refer_to_copy(path, source, stand_in)
    if has_own_folder:
        sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    sys.argv[0], namespace["__file__"] = typed, path

    def print_without_stand_in(kind: "type[BaseException]", error: BaseException, _: object) -> None:
        trace = error.__traceback__
        while trace and trace.tb_frame.f_code.co_filename == stand_in:
            trace = trace.tb_next
        print_exception(kind, error.with_traceback(trace), trace)

    if sys.excepthook is sys.__excepthook__:
        sys.excepthook = print_without_stand_in
    exec(compile(source, path, "exec", dont_inherit=True), namespace)


def _refer_to_copy(path: str, source: bytes, stand_in: str) -> object:  # what prints an exception
    import importlib.util
    import linecache
    import traceback
    from multiprocessing import spawn

    # With no time in this entry, `inspect` and `traceback` never look at the file itself.
    linecache.cache[path] = (len(source), None, importlib.util.decode_source(source).splitlines(True), path)

    # A child that is spawned loads the main script again.
    describe_parent = spawn.get_preparation_data

    def describe_with_stand_in(name: str) -> object:
        return dict(describe_parent(name), init_main_from_path=stand_in)

    vars(spawn)["get_preparation_data"] = describe_with_stand_in
    return traceback.print_exception
