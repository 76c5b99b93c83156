"""The quadratic model of the objective: its Hessian, what that costs, and the solvers of the Newton subproblem."""
