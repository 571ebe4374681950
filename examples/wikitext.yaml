# runyard dataset push wikitext PATH/TO/wikitext-2-raw
# runyard job run -f examples/wikitext.yaml --follow
name: gpt2-wikitext
instance: cpu.2
datasets: [{name: wikitext, mount: /data}]
recipe: causal-lm
processes: 2
params: {model: gpt2-tiny, max_steps: 500, learning_rate: 1e-3, max_eval_samples: 256}
