# runyard workspace create examples
# runyard workspace upload examples examples/
# runyard job run -f examples/fit_line.yaml --follow
name: fit-line
workspaces: [{name: examples, mount: /code, mode: ro}]
script: /code/fit_line.py
args: [--steps, 300]
