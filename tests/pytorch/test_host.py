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
