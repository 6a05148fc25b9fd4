; What was simplified in the meaning of Gelu.
; `unsat` shows: (sqrt(2) = 0) = false and (0 <= 2) = true and 1*-1 = -1
(set-logic ALL)
(declare-fun sqrt_1 (Real) Real)
(define-fun t1 () Real (sqrt_1 2.0))
(assert (> t1 0.0))
(assert (not (and (= (= t1 0.0) false) (and (= (<= 0.0 2.0) true) (= (* 1.0 (- 1.0)) (- 1.0))))))
(check-sat)
