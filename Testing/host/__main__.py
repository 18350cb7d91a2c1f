"""Run a script as Slicer's Python console would."""

import runpy
import sys
import traceback

import host


def main():
    if len(sys.argv) < 2:
        sys.exit("usage: Testing/run-in-slicer SCRIPT.py [ARGUMENT...]")
    sys.argv = sys.argv[1:]
    application = host.start()
    names = {name: sys.modules[name] for name in ("slicer", "vtk", "qt", "ctk")}
    util = names["slicer"].util
    try:
        runpy.run_path(sys.argv[0], {**names, "getNode": util.getNode, "getNodes": util.getNodes}, "__main__")
    except Exception:
        traceback.print_exc()
        sys.exit(1)
    finally:
        application.quit()
        for text in (*application.messages, *(e for e in application.errors if e.startswith("ERROR"))):
            print(text, file=sys.stderr)
    sys.exit(any(text.startswith("Traceback") for text in application.errors))


main()
