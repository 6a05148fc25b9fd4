; A fact about sizes.
; `unsat` shows: 0 <= max(- x, x)
(set-logic ALL)
(declare-fun x1 () Int)
(assert (>= x1 (- 2147483648)))
(assert (<= x1 2147483647))
(define-fun t1 () Int (* (- 1) x1))
(assert (<= (+ 1 (ite (>= t1 x1) t1 x1)) 0))
(check-sat)
