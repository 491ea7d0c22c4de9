# For the Snakemake workflow catalog.
usage:
  mandatory-flags:
    desc: Install the plmflow package with its extra `train`, and run `plmflow init` in place of snakedeploy.
    flags: ""
  software-stack-deployment:
    conda: true
    apptainer: false
    apptainer+conda: false
  report: true
