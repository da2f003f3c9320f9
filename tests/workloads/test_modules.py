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


def test_float32_layers_use_hf32_unless_it_is_turned_off():
    shape = (1, 3, 4, 16, 16)
    assert all(layer.hf32 for layer in al.workloads.from_module(Net(), shape))
    assert not any(layer.hf32 for layer in al.workloads.from_module(Net(), shape, hf32=False))
    assert not any(layer.hf32 for layer in al.workloads.from_module(Net(), shape, "bf16"))


@pytest.mark.parametrize(("side", "layout"), [(255, "NCDHW"), (256, "NDC1HWC0")])
def test_a_1x1x1_layer_has_the_layout_that_pytorch_picks(side, layout):
    (layer,) = al.workloads.from_module(torch.nn.Conv3d(8, 8, 1), (1, 8, 1, side, side))
    assert layer.layout == layout


def test_transposed_convolutions_are_named_not_dropped():
    net = torch.nn.Sequential()
    net.down, net.up = torch.nn.Conv3d(4, 8, 2, 2), torch.nn.ConvTranspose3d(8, 4, 2, 2)
    with pytest.warns(UserWarning, match="2 calls of ConvTranspose3d, in up"):
        layers = al.workloads.from_module(net, (1, 4, 4, 4, 4), call=lambda net, x: net(net(x)))
    assert (layers.names, layers.calls) == (("down",), (2,))
    with pytest.raises(al.ArgumentError, match="1 call of ConvTranspose3d"):
        al.workloads.from_module(net.up, (1, 8, 2, 2, 2))


@pytest.mark.parametrize("convolution", [torch.convolution, torch.ops.aten.convolution.default])
def test_the_general_convolution_is_seen_too(convolution):
    def both_ways(conv, x):
        for transposed in (False, True):
            convolution(x, conv.weight, None, [1] * 3, [0] * 3, [1] * 3, transposed, [0] * 3, 1)

    with pytest.warns(UserWarning, match="1 call of ConvTranspose3d"):
        (layer,) = al.workloads.from_module(torch.nn.Conv3d(4, 4, 3).half(), (1, 4, 5, 5, 5), call=both_ways)
    assert layer == al.Conv3d((1, 4, 5, 5, 5), 4, 3, bias=False)
