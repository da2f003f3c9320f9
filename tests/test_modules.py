import pytest

import ascend_lab as al

torch = pytest.importorskip("torch")


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = torch.nn.Conv3d(3, 8, (1, 3, 3), (1, 2, 2), (0, 1, 1), bias=False)
        self.norm = torch.nn.BatchNorm3d(8)
        self.body = torch.nn.Conv3d(8, 8, 3, padding=1, groups=2, padding_mode="replicate")

    def forward(self, x):
        x = self.body(self.body(self.norm(self.stem(x))))
        return torch.nn.functional.conv3d(x[0], torch.ones(4, 8, 1, 3, 3, dtype=x.dtype), dilation=2, padding="same")


def test_calls_are_listed_as_the_operator_receives_them_and_the_module_is_untouched():
    net = Net().half()
    before = {name: value.clone() for name, value in net.state_dict().items()}
    layers = al.workloads.from_module(net, (2, 3, 4, 4000, 4000))
    assert list(layers) == [
        al.Conv3d((2, 3, 4, 4000, 4000), 8, (1, 3, 3), (1, 2, 2), (0, 1, 1), bias=False),
        al.Conv3d((2, 8, 6, 2002, 2002), 8, 3, groups=2),
        al.Conv3d((1, 8, 4, 2000, 2000), 4, (1, 3, 3), padding=(0, 2, 2), dilation=2, bias=False),
    ]
    assert (layers.names, layers.calls) == (("stem", "body", "Net"), (1, 2, 1))
    assert all(torch.equal(value, before[name]) for name, value in net.state_dict().items())


def test_another_entry_and_dtype_can_be_named():
    (layer,) = al.workloads.from_module(Net(), (1, 8, 2, 4, 4), "bf16", call=lambda net, x: net.body(x))
    assert layer.dtype == "bfloat16"


def test_a_failing_pass_names_its_place():
    with pytest.raises(al.ArgumentError, match="fails in stem"):
        al.workloads.from_module(Net(), (1, 5, 2, 8, 8))
