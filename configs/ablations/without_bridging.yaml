# Ablation, after cfapvt: stages 2 to 4 are summed.
+network_args: {bridging: false}
