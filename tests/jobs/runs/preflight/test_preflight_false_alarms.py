"""A warning that is wrong teaches people to ignore the others."""

import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobs.pipelines import plan as pipelines
from jobs.pipelines.glue import plan as glue
from jobs.runs import preflight, templates
from jobs.storage.actions import workspaces
from runyard import JobSpec
from runyard.spec import documents
from runyard.spec.pretraining import translate

EXAMPLES = Path(__file__).parents[4] / "examples"
ARGUMENTS = """
--model openai-community/gpt2 --dataset_name nyu-mll/glue --model_name_or_path meta-llama/Llama-3.1-8B
--weights org/model.safetensors --config base.yaml --data coco128.yaml model=configs/large db/engine=mysql
--data s3://corpus/a.txt --data=https://example.com/a.json --data hf://datasets/a/b --init file:///tmp/x
--data '/data/*.txt' '/data/part-{000..009}.tar' '/data/[ab].txt' /data/part-%05d.bin /data/a@10
--data '$DATA/a.txt' '/data/${SPLIT}.txt' 'out=${hydra:run.dir}/a' --data /data/{split}.txt
--layers '/layer\\.\\d+/' --regex /attn/ --pattern /data/x '^/data/.*$' 's/a/b/' --ratio 1/3 --date 2024/01/02
--prefix /api --base-url /app/x --health /healthz --root-path-url /x --sep / --prompt /imagine --topic /a/b
--data /data --data /data/ --data /data/web/../train.txt --data-path /data/web/part --in /shelf/tools
--data ./data --data-dir /tmp/mnist --data-root ~/datasets --data_dir /results/data --cache-dir /tmp/hf
--resume /results/last.pt --resume_from_checkpoint /shelf/runs/last --model-dir /shelf/new --x /shelf/new.json
--output_dir /results/a/b --out /shelf/new --output out/a --log-file /dev/null --logdir /data/web
--output json --save_strategy steps --save-steps 500 --output_name org/model --model_output /data/train.txt
--font /usr/share/fonts/a.ttf --config /etc/ssl/a.cfg --root / --device /dev/nvidia0 --tmp-dir /tmp/a
--push_to_hub --output_dir /tmp/upload
--train_file splits/train.json --data_dir /data
--eos_token '</s>' --pad-token '[PAD]' --max_tokens 1000000000000 --tokenizer EleutherAI/gpt-neox-20b
--use_auth_token True --token-file /data/train.txt --secret prod-db-login-2 --key input_ids --api-key EMPTY
--revision 0123456789abcdef0123456789abcdef01234567 --run sk-learn-baseline-with-a-very-long-name-of-its-own
--api-key YOUR_API_KEY_1234567890 --password '' --token= --no-password train --host ssh://git@host:22/a
""".strip().splitlines()
COMMANDS = [
    "git clone https://git.example.com/a && cd a && python main.py --config ./a.yaml",
    "python train.py --out /tmp/a && cp -r /tmp/a /results/",
    "wget -O /tmp/a.json https://example.com/a && python train.py --data /tmp/a.json",
    "echo 'print(1)' > a.py; python a.py",
    "cat > a.py <<END\npython nope.py /data/nope\nEND\npython a.py",
    "if [ -f /data/nope ]; then cat /data/nope; fi",
    "test -e /data/nope && cat /data/nope",
    "ls /data/nope || true",
    'cd "$RUNYARD_WORKSPACE_WORK" && python tools/run.py',
    "(cd scripts; bash go.sh)",
    "cd scripts; bash go.sh; cd ..; python train.py # python nope.py",
    "python -c 'import nope' /data/nope.py; python -m nope.py; bash -c 'cd scripts; bash go.sh'",
    "torchrun -m pkg.train --plugin nope.py",
    'python $SCRIPT.py "$DIR/a.py" --data /data/$NAME --data "/data/$(date +%F)" >/tmp/log 2>&1',
    "echo /data/nope; grep /data/nope train.py; sed /x/d train.py; rm -f /shelf/a.txt; ssh host ls /home/me",
    'python train.py --api-key "$KEY" --password=${PASSWORD} --db postgres://me:$PASSWORD@db/a',
    "export HF_TOKEN=hf_" + "x" * 34,
]


def test_arguments_that_only_look_wrong(bench):
    assert {args: found for args in ARGUMENTS if (found := bench.report(args).warnings)} == {}


def test_commands_that_only_look_wrong(bench):
    assert {line: found for line in COMMANDS if (found := bench.report(command=line).warnings)} == {}


def test_a_sweeps_placeholders(bench):
    assert bench.checks("--data /data/{split}.txt", sweep={"values": {"split": ["train"]}}) == []


@pytest.mark.parametrize("isolation", ["bubblewrap", "none"])
def test_the_built_in_templates_and_the_examples(bench, isolation):
    site = bench.site
    site.set_hardware(isolation=isolation)
    site.push("wikitext")
    volume = workspaces.create(site.owner, "examples").volume
    (volume.root / "fit_line.py").write_bytes((EXAMPLES / "fit_line.py").read_bytes())
    specs = [template.spec for template in templates.built_in_templates().values()]
    for file in sorted(EXAMPLES.rglob("*.yaml")):
        keys = documents.load(text := file.read_text())
        if "steps" in keys or "pretrain_hparams" in keys:
            plan = pipelines.plan(site.owner, text) if "steps" in keys else glue.plan(site.owner, text, "all")
            specs += [with_earlier_steps(site, each.spec) for each in plan.resolutions.values()]
        else:
            specs.append(translate(keys).spec | {"name": "a"} if "save_folder" in keys else keys)
    reports = [preflight.check(site.owner, JobSpec.from_dict(spec)) for spec in specs]
    assert [report.warnings for report in reports if report.warnings] == []


def with_earlier_steps(site, spec):
    """A pipeline mounts these as it submits the step."""
    job = site.submit().pk
    mounts = set(re.findall(r"/input[-/]\w+", str(spec)))
    return spec | {"inputs": [{"job": job, "mount": mount} for mount in mounts]}


def test_the_tutorials_commands(bench):
    files = {f"code/{file.name}": file.read_bytes() for file in (EXAMPLES / "flexai").glob("*.*")}
    code = {"upload": bench.site.push_code(files).digest, "requirements": "code/requirements.txt"}
    args = "--model_name_or_path openai-community/gpt2 --tokenized_dataset_load_dir /data --output_dir /out"
    assert bench.unchecked(args, script="code/train.py", code=code, outputs=["/out"]) == ""
    assert bench.unchecked(image="registry.example.com/pytorch-llm", code=None, outputs=["results"]) == ""


def test_no_command_breaks_the_checks(bench):
    pieces = [
        *"'\"\\$(){}<>|&;#=/.~, \n-é\x1b",
        "python ",
        "cd ",
        "bash ",
        "torchrun ",
        "-m ",
        "a.py",
        "/data",
    ]

    @settings(max_examples=200)
    @given(st.lists(st.sampled_from([*pieces, " --out ", " --data ", "/shelf/", "..", "cat "]), max_size=20))
    def run(chosen):
        report = bench.report(command="".join(["true; ", *chosen]))
        assert all(each.message.isprintable() for each in (*report.warnings, *report.unchecked))

    run()
