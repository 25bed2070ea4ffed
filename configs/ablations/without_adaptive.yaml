# Ablation, after cfapvt: no global context block.
+network_args: {adaptive: false}
