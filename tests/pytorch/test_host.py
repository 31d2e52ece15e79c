from host.child import linux_only
from support import ROOT, run_python

# PyTorch's own threads do not survive a fork, so these start a new interpreter.
SET_UP = f"""
import sys, torch
sys.path.insert(0, {str(ROOT / "tests")!r})
from host import interrupts, memory
from kernalign.torch import compare_models
torch.set_num_threads(1)
model = torch.nn.Sequential(torch.nn.Identity(), torch.nn.ReLU()).train()
small, large = torch.randn(8, 3), torch.randn(5000, 3000)
def run(batch):
    return compare_models(model, model, [batch]).values.tolist()
expected = run(small)
"""


@linux_only
def test_ctrl_c_and_many_calls_leave_everything_as_it_was():
    script = """
        interrupts.assert_ctrl_c_stops(lambda: run(large))
        print(memory.growth_per_call(lambda: run(small), memory.heap_counter(), 1.0) < 8)
        print(run(small) == expected, model.training, [len(each._forward_hooks) for each in model])
    """
    assert run_python(SET_UP, script) == "True\nTrue True [0, 0]"


@linux_only
def test_memory_beyond_the_budget_stays_flat():
    script = """
        def peak_mb():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1e3
        wide = torch.nn.Sequential(torch.nn.Linear(3, 50_000), torch.nn.ReLU())
        before = peak_mb()
        loader = torch.utils.data.DataLoader(torch.randn(2000, 3), 16)
        compare_models(wide, wide, loader, max_memory=40e6)
        print(peak_mb() - before)
    """
    # All the rows would take 800 MB.
    assert float(run_python(SET_UP, script)) < 100
