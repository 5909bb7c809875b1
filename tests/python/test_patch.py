import copy
import pathlib
import pickle
import subprocess
import sys

import pytest
import torch

import kiln.torch

pytestmark = pytest.mark.slow
NAMES = ["Llama", "Mistral", "Qwen2", "Qwen3", "Gemma2", "Gemma3Text", "Phi3"]


@pytest.fixture
def families():
    # Importing transformers takes seconds, which the quick tests should not pay.
    import families

    return families


@pytest.mark.parametrize("family", NAMES)
def test_the_loss_and_every_gradient(family, families, device):
    models, batch = families.plain_and_patched(family, device), families.padded_batch(device)
    assert models[0].state_dict().keys() == models[1].state_dict().keys()
    families.assert_close(*(families.step(model, batch) for model in models))
    batch["num_items_in_batch"] = torch.tensor(29)
    for model in models:
        model.gradient_checkpointing_enable()
    families.assert_close(*(families.step(model, batch) for model in models))


@pytest.mark.parametrize("family", NAMES)
def test_evaluating_and_generating(family, families, device):
    models = [model.eval() for model in families.plain_and_patched(family, device)]
    batch = families.padded_batch(device)
    with torch.no_grad():
        families.assert_close(*(model(**batch)[:2] for model in models))
    prompt = batch["input_ids"][2:]
    tokens = [model.generate(prompt, max_new_tokens=6, do_sample=False) for model in models]
    assert torch.equal(*tokens)


@pytest.mark.parametrize("family", NAMES)
def test_each_part_runs_in_that_instance_alone(family, families):
    def operators_of(model):
        with torch.profiler.profile() as profile:
            model(**families.padded_batch())
        return " ".join({event.name for event in profile.events() if "kiln::" in event.name})

    plain, patched = families.plain_and_patched(family)
    used = operators_of(patched)
    assert all(name in used for name in ["rms_norm", "_mul", "rotary", "linear_cross_entropy"])
    assert operators_of(plain) == ""


def test_the_report(families):
    plain, patched = families.plain_and_patched("Qwen3")
    plain.model.layers[1].mlp.act_fn = torch.nn.Tanh()
    plain.model.norm.forward = lambda x: x
    report = kiln.torch.patch(plain, rotary=False)
    assert report.replaced["activation"] == ["model.layers.0.mlp"]
    assert str(report).splitlines() == [
        "Kiln replaced these in the modules of a Qwen3: norm in 8, activation in 1, loss in 1.",
        "It left model.layers.1.mlp alone, as its activation is Tanh.",
        "It left model.norm alone, as its forward is not that of transformers.",
    ]
    kind = type(patched)
    assert kiln.torch.patch(patched).replaced["loss"] == [""] and type(patched) is kind


def test_an_unknown_architecture_lists_the_known_ones():
    known = "Llama, Mistral, Qwen2, Qwen3, Gemma 2, Gemma 3, Phi-3"
    with pytest.raises(kiln.ArgumentError, match=f"is a Linear, but the known .* are {known}"):
        kiln.torch.patch(torch.nn.Linear(1, 1))


def test_the_ways_to_call_a_model(families):
    plain, patched = families.plain_and_patched("Gemma2")
    batch = families.padded_batch()
    ids, labels = batch["input_ids"], batch["labels"]
    assert patched(**batch).logits is None
    families.assert_close(patched(ids).logits, plain(ids).logits)
    calls = [
        lambda model: model(**batch, return_dict=False)[0],
        lambda model: model(ids, None, None, None, None, labels).loss,
        lambda model: model(**batch, shift_labels=labels, num_items_in_batch=5).loss,
        lambda model: model(**batch, output_hidden_states=True).hidden_states,
    ]
    for call in calls:
        families.assert_close(call(patched), call(plain))


def test_hooks_on_the_projections_still_run(families):
    models, batch = families.plain_and_patched("Llama"), families.padded_batch()
    for model in models:
        for layer in model.lm_head, model.model.layers[0].mlp.down_proj:
            layer.register_forward_hook(lambda layer, inputs, output: 2 * output)
    families.assert_close(*(families.step(model, batch) for model in models))


def test_under_autocast(families, device):
    models, batch = families.plain_and_patched("Qwen3", device), families.padded_batch(device)
    want = families.step(models[0], batch)
    errors = []
    for model in models:
        model.forward = torch.autocast(device, torch.bfloat16)(model.forward)
        got = families.step(model, batch)
        errors.append(sum((a - b).norm() for a, b in zip(got, want, strict=True)))
    assert errors[1] < 1.5 * errors[0]


def test_copies_and_saved_models(families, tmp_path):
    (plain, patched), batch = families.plain_and_patched("Llama"), families.padded_batch()
    for other in copy.deepcopy(patched), pickle.loads(pickle.dumps(patched)):
        assert type(other) is type(patched)
        families.assert_close(other(**batch).loss, plain(**batch).loss)
    patched.save_pretrained(tmp_path)
    loaded = type(plain).from_pretrained(tmp_path)
    assert loaded.config.architectures == ["LlamaForCausalLM"]
    families.assert_close(loaded(**batch).loss, plain(**batch).loss)


def test_gemma_3_with_a_vision_tower(families):
    import transformers

    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "image_size": 16}
    config = transformers.Gemma3Config(
        text_config=families.SIZES | families.GEMMA,
        vision_config=vision | {"num_attention_heads": 1, "patch_size": 4},
        mm_tokens_per_image=4,
    )
    plain = transformers.Gemma3ForConditionalGeneration(config)
    patched = copy.deepcopy(plain)
    kiln.torch.patch(patched)
    batch = families.padded_batch()
    batch["token_type_ids"] = torch.zeros_like(batch["input_ids"])
    families.assert_close(*(families.step(model, batch) for model in (patched, plain)))


@pytest.mark.parametrize("targets", [["q_proj", "up_proj"], ["down_proj", "lm_head"]], ids=str)
@pytest.mark.parametrize("is_patched_first", [True, False])
def test_a_lora_adapter(is_patched_first, targets, families, device):
    import peft

    plain, patched = families.plain_and_patched("Llama", device)
    models = []
    for model in copy.deepcopy(plain), patched if is_patched_first else plain:
        torch.manual_seed(1)
        config = peft.LoraConfig(
            target_modules=targets, init_lora_weights=False, task_type="CAUSAL_LM"
        )
        models.append(peft.get_peft_model(model, config))
    assert not kiln.torch.patch(models[1]).skipped
    batch = families.padded_batch(device)
    families.assert_close(*(families.step(model, batch) for model in models))


def test_the_trainer(families, device, tmp_path):
    import transformers

    models = families.plain_and_patched("Llama", device)
    batches = [families.padded_batch() for _ in range(4)]
    data = [{name: rows[i] for name, rows in batch.items()} for batch in batches for i in range(3)]
    results = []
    for model, optimiser in zip(models, (torch.optim.SGD, kiln.torch.optim.SGD), strict=True):
        arguments = transformers.TrainingArguments(
            tmp_path,
            max_steps=3,
            per_device_train_batch_size=2,
            gradient_accumulation_steps=2,
            use_cpu=device == "cpu",
            save_steps=2,
            report_to=[],
            disable_tqdm=True,
        )
        optimisers = optimiser(model.parameters(), 0.1, 0.9), None
        trainer = transformers.Trainer(model, arguments, None, data, data, optimizers=optimisers)
        losses = [trainer.train().training_loss, trainer.evaluate()["eval_loss"]]
        results.append([torch.tensor(losses), *model.parameters()])
    families.assert_close(*results)


@pytest.mark.parametrize(("family", "backend"), [("Llama", "inductor"), ("Gemma2", "aot_eager")])
def test_torch_compile(family, backend, families, device):
    plain, patched = families.plain_and_patched(
        family, device, num_hidden_layers=1, use_cache=False
    )
    batch = families.padded_batch(device)
    torch.compiler.reset()
    compiled = torch.compile(patched, fullgraph=True, backend=backend)
    families.assert_close(families.step(compiled, batch), families.step(plain, batch))
    with torch.profiler.profile() as profile:
        compiled(**batch)
    names = {event.name for event in profile.events()}
    assert names >= {"kiln::rotary_embedding", "kiln::linear_cross_entropy"}


def test_the_example_learns_alike_both_ways(tmp_path):
    example = pathlib.Path(__file__).parents[2] / "examples/fine_tune.py"
    command = [sys.executable, example, "--steps", "12", "--plot", tmp_path / "losses.png"]
    output = subprocess.check_output(command, text=True)
    rows = [[*map(float, line.split()[1:])] for line in output.splitlines() if line[0].isdigit()]
    assert all(patched_loss == pytest.approx(plain, rel=1e-2) for plain, patched_loss in rows)
    assert rows[-1][1] < 0.8 * rows[0][1]
    assert (tmp_path / "losses.png").read_bytes().startswith(b"\x89PNG")
