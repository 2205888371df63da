from dbt_tf.cli.main import main

main()
