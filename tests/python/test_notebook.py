import re
import shutil
import subprocess
import sys

import nbclient
import nbformat
import pytest

# Makes `landlock_create_ruleset` fail as on a kernel that lacks it, and then runs its arguments.
NO_LANDLOCK = """
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(int, char **argv) {
    sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_landlock_create_ruleset, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    sock_fprog filter = {4, rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) return 1;
    return execv(argv[1], argv + 1);
}
"""
SAYS = """#include <cstdio>
int main(int, char **argv) { cudaFree(0); printf("<b>%s</b> {braces} $dollar\\n", argv[1]); }"""


def plain(text):
    return re.sub("\x1b\\[[0-9;]*m", "", text)


def printed_by(notebook):
    nbclient.NotebookClient(notebook, timeout=600).execute()
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    return [plain("".join(output.get("text", "") for output in cell.outputs)) for cell in cells]


def notebook_of(*cells):
    return nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in ("%load_ext gpumem", *cells)])


def test_the_example_finds_and_mends_its_mistakes(root):
    _, broken, mended, race, report = printed_by(nbformat.read(root / "examples/first-mistakes.ipynb", 4))
    # The notebook counts the magic's own line.
    assert "error[out_of_bounds]" in broken and re.search(r"6 \|     values\[i\] \*= 2;", broken)
    assert "1998" in mended and "no findings" in mended
    assert "error[data_race]" in race and "atomicAdd(" in race
    assert report == "missing_sync at line 8\n"


def test_arguments_stay_text_and_a_compile_error_is_shown():
    _, said, refused, unknown = printed_by(
        notebook_of(f"%%gpumem -- 'a; b'\n{SAYS}", "%%gpumem\nint main() { return x; }", f"%%gpumem --fast\n{SAYS}")
    )
    assert said.startswith("<b>a; b</b> {braces} $dollar\n")
    assert '"x" is undefined' in refused and ":2:" in refused
    assert "--fast" in unknown


def test_it_works_with_no_landlock(tmp_path):
    subprocess.run(["g++", "-xc++", "-", "-o", "no-landlock"], input=NO_LANDLOCK, text=True, check=True)
    (tmp_path / "cells.ipy").write_text(
        f"%load_ext gpumem\nimport gpumem\nget_ipython().run_cell({'%%gpumem -- ran' + chr(10) + SAYS!r})\n"
        f"print(gpumem.check({SAYS!r}, args=['free'], sandbox=False)['stdout'])\ngpumem.check({SAYS!r})"
    )
    ran = subprocess.run(
        ["./no-landlock", sys.executable, "-m", "IPython", "cells.ipy"], capture_output=True, text=True
    )
    assert "<b>ran</b>" in ran.stdout and "<b>free</b>" in ran.stdout
    assert re.search("Error.*Landlock.*sandbox=False", plain(ran.stdout), re.DOTALL)


@pytest.mark.skipif(not shutil.which("g++-11"), reason="needs g++-11")
def test_it_works_with_an_older_compiler(root):
    program = (root / "examples/still-123.cu").read_text()
    assert "error[pointer_repointed]" in printed_by(notebook_of(f"%%gpumem --host-compiler g++-11\n{program}"))[1]
